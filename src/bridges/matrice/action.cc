#include "bridges/matrice/action.h"

#include <algorithm>
#include <map>

#include "base/quantity.h"
#include "base/text.h"
#include "bridges/matrice/startup.h"
#include "bridges/pull/endpoint.h"
#include "bridges/pull/label_value.h"
#include "kube/quantity.h"
#include "schema/config_rules_worker_bridges.h"
#include "schema/image_name.h"
#include "schema/names.h"

namespace berth::bridges::matrice {
namespace {

constexpr size_t kLongestId = 200;
constexpr const char* kNvidiaGpu = "nvidia.com/gpu";

// As Python's str() would have it, which is what Matrice's workloads expect.
std::string AsVariable(kube::Json value) {
  std::string json = value.Serialise();
  if (json.empty()) return "None";
  if (json.starts_with('"')) return value.string();
  if (json == "true" || json == "false") return json == "true" ? "True" : "False";
  const auto real = ParseNumber<double>(json);
  if (!real || !json.contains('E')) return json;
  const std::string number = fmt::format("{}", *real);
  return number.find_first_of(".e") == std::string::npos ? number + ".0" : number;
}

// A field that is missing or null is `usual`, and so is an empty one unless `keeps_empty`.
Result<std::string> TextIn(kube::Json details, const char* field, const std::string& usual,
                           bool keeps_empty = false) {
  const std::string json = details[field].Serialise();
  if (json.empty()) return usual;
  if (!json.starts_with('"') && details[field].literal().empty()) {
    return InField<std::string>(field, Invalid("this must be text"));
  }
  const std::string text(Trim(AsVariable(details[field])));
  return text.empty() && !keeps_empty ? usual : text;
}

Result<int64_t> AmountIn(kube::Json details, const char* field, const char* usual,
                         std::string_view resource) {
  BERTH_ASSIGN(const std::string text, TextIn(details, field, usual));
  const auto quantity = kube::Quantity::Parse(text);
  if (quantity && quantity->InUnitsOf(resource) >= 0) return quantity->InUnitsOf(resource);
  return InField<int64_t>(field, Invalid("\"{}\" is not a Kubernetes quantity: write one like {}",
                                         Printable(text), resource == kCpu ? "500m" : "4Gi"));
}

// Kubernetes' G is decimal and Berth's binary, so only a whole number of a unit is passed on.
std::string ExactAmount(std::string_view resource, int64_t amount) {
  if (resource == kCpu) return fmt::format("{}m", amount);
  for (const auto& [shift, unit] :
       {std::pair(30, "Gi"), std::pair(20, "Mi"), std::pair(10, "Ki")}) {
    if (amount % (int64_t{1} << shift) == 0) return fmt::format("{}{}", amount >> shift, unit);
  }
  return fmt::format("{}B", amount);
}

Result<> ReadCpuAndMemory(kube::Json details, v1::JobSpec& spec) {
  struct Fields {
    std::string_view resource;
    const char *request, *usual_request, *limit, *usual_limit;
  };
  for (const Fields& each : {Fields{kCpu, "cpuRequest", "500m", "cpuLimit", "2000m"},
                             Fields{kMemory, "memoryRequest", "512Mi", "memoryLimit", "4Gi"}}) {
    BERTH_ASSIGN(const int64_t request,
                 AmountIn(details, each.request, each.usual_request, each.resource));
    BERTH_ASSIGN(const int64_t limit,
                 AmountIn(details, each.limit, each.usual_limit, each.resource));
    if (limit < request) {
      return InField<void>(each.limit, Invalid("{} is below the {} of {}: raise it",
                                               ExactAmount(each.resource, limit), each.request,
                                               ExactAmount(each.resource, request)));
    }
    *(each.resource == kCpu ? spec.mutable_cpu() : spec.mutable_memory()) =
        ExactAmount(each.resource, request);
    (*spec.mutable_limits())[std::string(each.resource)] = ExactAmount(each.resource, limit);
  }
  return {};
}

Result<> ReadGpus(kube::Json details, v1::JobSpec& spec) {
  const std::string required = ToLower(AsVariable(details["gpuRequired"]));
  if (required == "none" || required == "false" || required == "0" || required.empty()) return {};
  if (required != "true" && required != "1") {
    return InField<void>("gpuRequired", Invalid("this must be true or false"));
  }
  BERTH_ASSIGN(const std::string text, TextIn(details, "gpuCount", "1"));
  const Result<int64_t> count = ParseAmount("gpuCount", text);
  if (!count) return InField<void>("gpuCount", std::unexpected(count.error()));
  BERTH_ASSIGN(const std::string key, TextIn(details, "gpuResourceKey", kNvidiaGpu));
  if (key == kNvidiaGpu) {
    spec.set_gpus(std::to_string(*count));
  } else if (schema::IsGpuResource(key) || !key.contains('/') || !schema::CheckLabelKey(key)) {
    return InField<void>("gpuResourceKey",
                         Invalid("Berth does not count \"{}\": name {}, or a resource such as "
                                 "amd.com/gpu",
                                 Printable(key), kNvidiaGpu));
  } else {
    (*spec.mutable_resources())[key] = std::to_string(*count);
  }
  BERTH_ASSIGN(const int64_t memory, AmountIn(details, "gpuMemoryLimit", "0", ""));
  if (memory > 0) (*spec.mutable_resources())["nvidia.com/gpu-memory"] = std::to_string(memory);
  BERTH_ASSIGN(const std::string label, TextIn(details, "gpuNodeSelector", ""));
  if (label.empty()) return {};
  (*spec.mutable_node_selector())[label] = "true";
  return InField("gpuNodeSelector", schema::CheckLabelKey(label));
}

Result<> ReadVariables(kube::Json given, const v1::MatriceConfig& config, pull::Item& item) {
  if (given && !given.Serialise().starts_with('{')) return Invalid("this must be an object");
  const std::map<std::string, std::string> own = {{"ENV", config.environment()},
                                                  {"ACTION_ID", item.id()},
                                                  {"EXECUTION_MODE", "kubernetes"},
                                                  {"KUBERNETES_CLUSTER_ID", config.cluster_id()}};
  auto& env = *item.mutable_spec()->mutable_env();
  for (const auto& [key, value] : given.fields()) {
    const std::string name(key);
    const bool is_key = name == "MATRICE_ACCESS_KEY_ID" || name == "MATRICE_SECRET_ACCESS_KEY";
    if (is_key || (own.contains(name) && own.at(name) != AsVariable(value))) {
      item.add_remarks(fmt::format("envVars.{} is not used: Berth sets that variable", name));
    } else {
      env[name] = AsVariable(value);
    }
  }
  for (const auto& [name, value] : own) env[name] = value;
  // The workload talks to the same service.
  if (config.api().has_url()) env.insert({"MATRICE_BASE_URL", config.api().url()});
  return {};
}

Result<std::string> AllowedName(kube::Json details, const char* field, const std::string& usual,
                                const google::protobuf::RepeatedPtrField<std::string>& patterns,
                                std::string_view setting) {
  const bool is_secret = setting == "pullSecrets";
  BERTH_ASSIGN(std::string name, TextIn(details, field, usual, /*keeps_empty=*/is_secret));
  if (name == usual || name.empty()) return name;
  BERTH_TRY(InField(field, is_secret ? schema::CheckName(name) : schema::CheckDnsLabel(name)));
  const auto allows = [&name](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  };
  if (std::ranges::any_of(patterns, allows)) return name;
  return InField<std::string>(
      field, Invalid("{} is not allowed on this cluster: use {}, or have its operator add it to "
                     "bridges.matrice.{}",
                     name, usual, setting));
}

}  // namespace

std::string IdOf(kube::Json action) {
  const std::string id = pull::FirstOf({action["_id"].literal(), action["id"].literal()});
  return id.size() <= kLongestId && Printable(id) == id ? id : "";
}

Result<> ReadAction(kube::Json action, const v1::MatriceConfig& config, pull::Item& item) {
  const kube::Json details = action["actionDetails"];
  v1::JobSpec& spec = *item.mutable_spec();
  schema::ApplyTerms(config, spec);
  BERTH_ASSIGN(*spec.mutable_image(), TextIn(details, "docker", ""));
  if (spec.image().empty()) return InField<void>("docker", Invalid("the action names no image"));
  BERTH_TRY(InField("docker", schema::ParseImageName(spec.image())));
  BERTH_ASSIGN(const std::string type, TextIn(action, "action", "unknown"));
  BERTH_ASSIGN(const std::string service, TextIn(details, "serviceId", item.id()));
  BERTH_ASSIGN(*item.mutable_namespace_(),
               AllowedName(details, "kubernetesNamespace", config.namespace_(), config.namespaces(),
                           "namespaces"));
  BERTH_ASSIGN(*item.mutable_pull_secret(), AllowedName(details, "registrySecret", kRegistrySecret,
                                                        config.pull_secrets(), "pullSecrets"));
  BERTH_TRY(ReadCpuAndMemory(details, spec));
  BERTH_TRY(ReadGpus(details, spec));
  BERTH_TRY(InField("envVars", ReadVariables(details["envVars"], config, item)));

  if (config.has_startup()) {
    const auto command = StartupCommand(config.startup(), type, config.environment());
    spec.mutable_command()->Assign(command.begin(), command.end());
  } else {
    spec.add_args(service);
  }
  v1::Toleration& toleration = *spec.add_tolerations();
  toleration.set_key("node-role.kubernetes.io/control-plane");
  toleration.set_operator_("Exists");
  toleration.set_effect("NoSchedule");

  // A name is only for people: jobs are told apart by their numbers.
  std::string name =
      ToLower(pull::ToLabelValue(fmt::format("action-{}-{}", type, service.substr(0, 8))));
  std::ranges::replace(name, '_', '-');
  spec.set_name(name);
  auto& labels = *item.mutable_labels();
  labels["app"] = "matrice-action";
  labels["action-id"] = pull::ToLabelValue(item.id());
  labels["action-type"] = pull::ToLabelValue(type);
  labels["managed-by"] = "matrice-scheduler";
  return {};
}

}  // namespace berth::bridges::matrice
