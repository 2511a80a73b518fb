#include "schema/config_rules_templates.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>

#include "base/quantity.h"
#include "base/text.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

using google::protobuf::Struct;
using Part = google::protobuf::Value;
using FieldCheck = std::function<Result<>(const std::string& name, const Part& value)>;

constexpr std::string_view kMain = "main";

struct Ban {
  // Separated by spaces.
  std::string_view fields;
  std::string_view why;
};

constexpr std::array<Ban, 10> kPodBans = {{
    {"nodeName schedulerName schedulingGates priority preemptionPolicy",
     "Berth decides where and when a replica runs: remove this"},
    {"restartPolicy", "Berth restarts whole gangs: remove this, and give jobs retries"},
    {"hostname hostnameOverride subdomain", "Berth names each replica's host: remove this"},
    {"terminationGracePeriodSeconds", "Berth sets this: use scheduling.grace"},
    {"activeDeadlineSeconds", "Berth sets this: use the queue's defaultTime and maxTime"},
    {"shareProcessNamespace", "Berth sets this, so that signals reach the command: remove it"},
    {"resources overhead", "the job states its size: remove this, or use the queue's defaults"},
    {"serviceAccount", "this name is deprecated: write serviceAccountName"},
    {"affinity topologySpreadConstraints",
     "Berth does not place submitted jobs by this rule: use nodeSelector, the queue's placement or "
     "the job's topology"},
    {"resourceClaims",
     "Berth does not allocate claimed devices: request them under a container's resources"},
}};

// A field that Kubernetes adds later may be a placement rule, so only these are let through.
constexpr std::string_view kPodFields =
    "automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks hostAliases "
    "hostIPC hostNetwork hostPID hostUsers imagePullSecrets initContainers nodeSelector os "
    "priorityClassName readinessGates runtimeClassName securityContext serviceAccountName "
    "setHostnameAsFQDN tolerations volumes";

Result<> CheckKnown(const std::string& field, std::string_view known) {
  if (IsAmong(field, known)) return {};
  std::vector<std::string> names;
  for (const std::string_view name : Split(known, ' ')) names.emplace_back(name);
  if (const auto nearest = Nearest(field, names)) {
    return Invalid("unknown field: did you mean {}?", *nearest);
  }
  return Invalid("a template cannot set this: the fields here are {}", Enumerate(names));
}

const Part& Member(const Part& map, const std::string& name) {
  const auto& fields = map.struct_value().fields();
  const auto found = fields.find(name);
  return found == fields.end() ? Part::default_instance() : found->second;
}

bool IsGiven(const Part& part) { return part.kind_case() != Part::KIND_NOT_SET; }

Result<> CheckText(const Part& part) {
  if (part.has_string_value()) return {};
  return Invalid("this takes text: put it in quotes");
}

// In order of their names, so that of several errors the same one is always reported.
Result<> EachField(const Struct& map, const FieldCheck& check) {
  std::map<std::string, const Part*> sorted;
  for (const auto& [name, value] : map.fields()) sorted.emplace(name, &value);
  for (const auto& [name, value] : sorted) BERTH_TRY(InField(name, check(name, *value)));
  return {};
}

Result<> EachField(const Part& map, const FieldCheck& check) {
  if (!map.has_struct_value()) return Invalid("this takes a map, as in {{name: value}}");
  return EachField(map.struct_value(), check);
}

Result<> EachItem(const Part& list, const std::function<Result<>(const Part&)>& check) {
  if (!list.has_list_value()) {
    return Invalid("this takes a list: put its items in [ ], or start each with \"- \"");
  }
  for (int i = 0; i < list.list_value().values_size(); ++i) {
    BERTH_TRY(InField(fmt::format("[{}]", i), check(list.list_value().values(i))));
  }
  return {};
}

// For a list that is merged by `key`.
Result<> EachKeyedItem(const Part& list, const std::string& key,
                       const std::function<Result<>(const Part&)>& check = nullptr) {
  std::set<std::string> seen;
  return EachItem(list, [&](const Part& item) -> Result<> {
    const Part& name = Member(item, key);
    if (!IsGiven(name)) return Invalid("each item here needs a {}", key);
    BERTH_TRY(InField(key, CheckText(name)));
    if (!seen.insert(name.string_value()).second) {
      return InField<void>(key, Invalid("another item has this {}: remove one", key));
    }
    return check ? check(item) : Result<>();
  });
}

Result<> CheckLabel(const std::string& key, const Part& value) {
  BERTH_TRY(CheckLabelKey(key));
  BERTH_TRY(CheckText(value));
  return value.string_value().empty() ? Result<>() : CheckName(value.string_value());
}

Result<> CheckMetadata(const std::string& field, const Part& map) {
  BERTH_TRY(CheckKnown(field, "labels annotations"));
  return EachField(map, [&field](const std::string& key, const Part& value) -> Result<> {
    if (key.starts_with("berth.dev/") || key == "app.kubernetes.io/managed-by") {
      return Invalid("this key is Berth's own: choose another");
    }
    if (field == "labels") return CheckLabel(key, value);
    BERTH_TRY(CheckLabelKey(key));
    return CheckText(value);
  });
}

Result<> CheckTolerationField(const std::string& field, const Part& value) {
  BERTH_TRY(CheckKnown(field, "key operator value effect tolerationSeconds"));
  if (field == "tolerationSeconds") return {};
  BERTH_TRY(CheckText(value));
  const std::string& text = value.string_value();
  if (text.empty()) return {};
  if (field == "operator") return CheckChoice(text, {"Equal", "Exists"});
  if (field == "effect") return CheckChoice(text, {"NoSchedule", "PreferNoSchedule", "NoExecute"});
  return field == "key" ? CheckLabelKey(text) : CheckName(text);
}

Result<> CheckPodToleration(const Part& toleration) {
  BERTH_TRY(EachField(toleration, CheckTolerationField));
  const bool exists = Member(toleration, "operator").string_value() == "Exists";
  if (exists && !Member(toleration, "value").string_value().empty()) {
    return InField<void>("value", Invalid("Exists matches every value: leave this out"));
  }
  if (!exists && Member(toleration, "key").string_value().empty()) {
    return Invalid("give a key, or the operator Exists to tolerate every taint");
  }
  return {};
}

Result<> CheckOwnName(const Part& item) {
  const std::string& name = Member(item, "name").string_value();
  if (name == "berth" || name.starts_with("berth-")) {
    return InField<void>("name",
                         Invalid("names that start with berth are Berth's: choose another"));
  }
  return InField("name", CheckDnsLabel(name));
}

Result<> CheckVolumeField(const std::string& field, const Part& value) {
  if (field == "ephemeral") {
    return Invalid(
        "Berth does not provision volumes for submitted jobs: use emptyDir, or a claim that is "
        "bound");
  }
  if (field == "name" || value.has_struct_value()) return {};
  return Invalid("a volume's source is a map, as in emptyDir: {{}}");
}

Result<> CheckMainResources(const std::string& /*requests_or_limits*/, const Part& amounts) {
  if (!amounts.has_struct_value()) {
    return Invalid("this takes a map of amounts, under requests or limits");
  }
  return EachField(amounts, [](const std::string& name, const Part& /*amount*/) -> Result<> {
    if (name != kCpu && name != kMemory && !IsGpuResource(name)) return {};
    return Invalid("the job states this: remove it, or use the queue's defaults");
  });
}

Result<> CheckContainerField(bool is_main, const std::string& field, const Part& value) {
  if (is_main && IsAmong(field, "image command args stdin stdinOnce tty")) {
    return Invalid("the job sets this for the container \"main\": remove it");
  }
  if (is_main && field.starts_with("restartPolicy")) {
    return Invalid("Berth restarts whole gangs: remove this, and give jobs retries");
  }
  if (is_main && field == "resources") return EachField(value, CheckMainResources);
  if (field == "command" || field == "args") return EachItem(value, CheckText);
  if (field == "volumeMounts") return EachKeyedItem(value, "mountPath");
  if (field == "env") {
    return EachKeyedItem(value, "name", [](const Part& variable) {
      const Part& text = Member(variable, "value");
      return IsGiven(text) ? InField("value", CheckText(text)) : Result<>();
    });
  }
  if (field != "ports") return {};
  return EachItem(value, [](const Part& port) -> Result<> {
    if (!IsGiven(Member(port, "hostPort"))) return {};
    return InField<void>(
        "hostPort", Invalid("Berth does not keep submitted jobs' host ports apart: remove this"));
  });
}

Result<> CheckContainer(const Part& container, bool is_init) {
  BERTH_TRY(CheckOwnName(container));
  const bool is_main = Member(container, "name").string_value() == kMain;
  if (is_main && is_init) {
    return InField<void>("name", Invalid("this is the replica's own: move it to containers"));
  }
  return EachField(container, [is_main](const std::string& field, const Part& value) {
    return CheckContainerField(is_main, field, value);
  });
}

Result<> CheckPodField(const std::string& field, const Part& value) {
  for (const Ban& ban : kPodBans) {
    if (IsAmong(field, ban.fields)) return Invalid("{}", ban.why);
  }
  BERTH_TRY(CheckKnown(field, kPodFields));
  if (field == "hostNetwork" && value.bool_value()) {
    return Invalid("jobs on one node would clash over their ports: remove this");
  }
  if (field == "hostPID" && value.bool_value()) {
    return Invalid("a replica has a process namespace of its own: remove this");
  }
  if (field == "nodeSelector") return EachField(value, CheckLabel);
  if (field == "tolerations") return EachItem(value, CheckPodToleration);
  if (field == "imagePullSecrets") return EachKeyedItem(value, "name");
  if (field == "containers" || field == "initContainers") {
    return EachKeyedItem(value, "name", [&field](const Part& container) {
      return CheckContainer(container, field == "initContainers");
    });
  }
  if (field != "volumes") return {};
  return EachKeyedItem(value, "name", [](const Part& volume) -> Result<> {
    BERTH_TRY(CheckOwnName(volume));
    return EachField(volume, CheckVolumeField);
  });
}

}  // namespace

Result<> CheckTemplate(const v1::TemplateConfig& config) {
  BERTH_TRY(InField("metadata", EachField(config.metadata(), CheckMetadata)));
  const auto check = [&config](const std::string& field, const Part& value) -> Result<> {
    if (!config.gpu_type().empty() && field == "nodeSelector") {
      return Invalid(
          "the node decides whether a template with a gpuType applies: move this to a queue's "
          "template");
    }
    return CheckPodField(field, value);
  };
  return InField("spec", EachField(config.spec(), check));
}

Result<> CheckVolumeSource(const Struct& source) {
  if (source.fields_size() != 1 || source.fields().contains("name")) {
    return Invalid("give one source, as in {{persistentVolumeClaim: {{claimName: data}}}}");
  }
  return EachField(source, CheckVolumeField);
}

}  // namespace berth::schema
