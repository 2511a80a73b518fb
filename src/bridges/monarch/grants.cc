#include "bridges/monarch/grants.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <functional>

#include "base/text.h"
#include "schema/image_name.h"
#include "schema/json.h"

namespace berth::bridges::monarch {
namespace {

using kube::Json;

// Separated by spaces.
constexpr std::string_view kFreePodFields =
    "affinity dnsConfig dnsPolicy enableServiceLinks hostAliases hostUsers hostname nodeSelector "
    "os readinessGates resources restartPolicy schedulerName setHostnameAsFQDN "
    "shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations "
    "topologySpreadConstraints";
// Beside the securityContexts.
constexpr std::string_view kConfiningFields = "hostUsers runtimeClassName";
// Of a volume's source. They reach nothing that it does not reach without them.
constexpr std::string_view kFreeSourceFields = "defaultMode items optional readOnly type";
constexpr std::string_view kFreeContainerFields =
    "args command imagePullPolicy name resizePolicy resources restartPolicy restartPolicyRules "
    "stdin stdinOnce terminationMessagePath terminationMessagePolicy tty workingDir";
// An image can choose its user anyway.
constexpr std::string_view kFreeSecurityFields =
    "allowPrivilegeEscalation readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser";

// Whatever the order of their fields.
bool AreEqual(Json one, Json other) {
  const auto fields = one.fields();
  const auto items = one.items();
  if (!items.empty()) return std::ranges::equal(items, other.items(), AreEqual);
  if (fields.empty()) return one.Serialise() == other.Serialise();
  return fields.size() == other.fields().size() &&
         std::ranges::all_of(fields, [other](const auto& field) {
           return AreEqual(field.second, other[field.first]);
         });
}

bool IsWithin(Json source, Json offered) {
  const auto is_kept = [source](const auto& field) {
    return AreEqual(field.second, source[field.first]);
  };
  const auto is_allowed = [offered](const auto& field) {
    return offered[field.first] || IsAmong(field.first, kFreeSourceFields);
  };
  return offered && std::ranges::all_of(offered.fields(), is_kept) &&
         std::ranges::all_of(source.fields(), is_allowed);
}

Result<> ForFields(Json object, const std::function<Result<>(std::string_view, Json)>& check) {
  for (const auto& [field, value] : object.fields()) {
    if (value) BERTH_TRY(InField(field, check(field, value)));
  }
  return {};
}

Result<> ForItems(Json list, const std::function<Result<>(Json)>& check) {
  int index = 0;
  for (const Json item : list.items())
    BERTH_TRY(InField(fmt::format("[{}]", index++), check(item)));
  return {};
}

// The kubelet would send the request, from the node's own network.
Result<> CheckHandler(Json handler) {
  if (handler["httpGet"]["host"].text().empty() && handler["tcpSocket"]["host"].text().empty()) {
    return {};
  }
  return Invalid("it may reach only its own pod: remove its host");
}

bool IsHarmless(std::string_view security_field, Json value) {
  if (security_field == "privileged") return !value.is_true();
  if (security_field == "capabilities") return value["add"].items().empty();
  if (security_field == "seccompProfile" || security_field == "appArmorProfile") {
    return value["type"].text() == "RuntimeDefault";
  }
  return IsAmong(security_field, kFreeSecurityFields);
}

Json SecurityOf(const boost::json::value& template_spec, bool of_container) {
  const Json spec(&template_spec);
  return (of_container ? spec["containers"].Find("name", "main") : spec)["securityContext"];
}

void MergeSecurity(Json imposed, boost::json::object& into) {
  if (imposed.fields().empty()) return;
  boost::json::value& context = into["securityContext"];
  if (!context.is_object()) context.emplace_object();
  for (const auto& [field, value] : imposed.fields()) {
    context.get_object()[field] = boost::json::parse(value.Serialise());
  }
}

bool IsWritten(std::string_view volume, Json pod_spec) {
  for (const char* kind : {"initContainers", "containers"}) {
    for (const Json container : pod_spec[kind].items()) {
      for (const Json mount : container["volumeMounts"].items()) {
        if (mount["name"].text() == volume && !mount["readOnly"].is_true()) return true;
      }
    }
  }
  return false;
}

boost::json::value ToValue(const google::protobuf::Struct& part) {
  boost::json::parse_options options;
  options.max_depth = 256;
  boost::system::error_code null_if_bad;
  return boost::json::parse(schema::ToJson(part), null_if_bad, {}, options);
}

}  // namespace

Grants::Grants(const control::Rules& rules, const std::string& queue, const std::string& name_space,
               const std::string& job_namespace)
    : rules_(rules), queue_name_(queue), queue_(rules.queues.at(queue)), name_space_(name_space) {
  offers_ = std::ranges::count(queue_.namespaces, name_space) > 0 ||
            name_space == (queue_.job_namespace.empty() ? job_namespace : queue_.job_namespace);
  for (const v1::TemplateConfig& part : rules.templates) {
    const bool is_own = part.name() == queue_.own_template;
    if (is_own) own_template_ = ToValue(part.spec());
    if (offers_ && (is_own || std::ranges::count(queue_.templates, part.name()) > 0)) {
      templates_.push_back(ToValue(part.spec()));
    }
  }
}

Result<> Grants::Check(Json pod_spec) const {
  return ForFields(pod_spec, [&](std::string_view field, Json value) {
    return CheckPodField(field, value, pod_spec);
  });
}

void Grants::Impose(boost::json::object& pod_spec) const {
  for (const auto& [field, value] : Json(&own_template_).fields()) {
    if (IsAmong(field, kConfiningFields)) pod_spec[field] = boost::json::parse(value.Serialise());
  }
  MergeSecurity(SecurityOf(own_template_, false), pod_spec);
  for (const char* kind : {"initContainers", "containers"}) {
    boost::json::value* containers = pod_spec.if_contains(kind);
    if (containers == nullptr || !containers->is_array()) continue;
    for (boost::json::value& container : containers->get_array()) {
      MergeSecurity(SecurityOf(own_template_, true), container.get_object());
    }
  }
}

Result<> Grants::CheckPodField(std::string_view field, Json value, Json pod_spec) const {
  if (IsAmong(field, kConfiningFields)) {
    BERTH_TRY(CheckImposed(Json(&own_template_)[field], value));
  }
  if (IsAmong(field, kFreePodFields)) return {};
  if (field == "containers" || field == "initContainers") {
    return ForItems(value, [this](Json container) {
      return ForFields(container, [this](std::string_view part, Json given) {
        return CheckContainerField(part, given);
      });
    });
  }
  if (field == "securityContext") return CheckSecurity(value, false);
  if (field == "volumes") {
    return ForItems(value, [&](Json volume) { return CheckVolume(volume, pod_spec); });
  }
  if (field == "imagePullSecrets") {
    return ForItems(value, [this](Json secret) {
      return CheckListed(secret["name"].text(), queue_.pull_secrets, "pullSecrets");
    });
  }
  if (field == "automountServiceAccountToken") {
    if (!value.is_true() || !pod_spec["serviceAccountName"].text().empty()) return {};
    return Invalid("only a pod with a serviceAccountName gets a token: give one, or remove this");
  }
  if (IsAmong(field, "hostIPC hostNetwork hostPID") && !value.is_true()) return {};
  if (!IsAmong(field, "hostIPC priorityClassName runtimeClassName serviceAccountName")) {
    return Invalid("a mesh's pods cannot have this: remove it");
  }
  const auto gives = [&](const auto& spec) { return AreEqual(Json(&spec)[field], value); };
  if (std::ranges::any_of(templates_, gives)) return {};
  return NotOffered("templates");
}

Result<> Grants::CheckContainerField(std::string_view field, Json value) const {
  if (IsAmong(field, kFreeContainerFields)) return {};
  if (field == "securityContext") return CheckSecurity(value, true);
  if (field == "env") return ForItems(value, [this](Json each) { return CheckVariable(each); });
  if (field == "envFrom") {
    return ForItems(value, [this](Json source) -> Result<> {
      if (source["configMapRef"]) return Invalid("a queue offers no ConfigMaps here: use env");
      return CheckListed(source["secretRef"]["name"].text(), queue_.secrets, "secrets");
    });
  }
  if (IsAmong(field, "livenessProbe readinessProbe startupProbe")) return CheckHandler(value);
  if (field == "lifecycle") {
    return ForFields(value,
                     [](std::string_view /*when*/, Json hook) { return CheckHandler(hook); });
  }
  if (field == "ports") {
    return ForItems(value, [](Json port) -> Result<> {
      if (!port["hostPort"] || port["hostPort"].literal() == "0") return {};
      return Invalid("a mesh's pods cannot have a hostPort: remove it");
    });
  }
  if (field == "volumeMounts") {
    return ForItems(value, [](Json mount) -> Result<> {
      if (!mount["mountPropagation"] || mount["mountPropagation"].text() == "None") return {};
      return Invalid("a mesh's pods cannot have a mountPropagation: remove it");
    });
  }
  if (field != "image") return Invalid("a mesh's pods cannot have this: remove it");
  BERTH_ASSIGN(const schema::ImageName image, schema::ParseImageName(value.text()));
  if (!queue_.listed_registries_only ||
      std::ranges::count(rules_.registries, ToLower(image.registry)) > 0) {
    return {};
  }
  return Invalid("queue {} takes images only from the config's registries, and {} is not one",
                 queue_name_, image.registry);
}

Result<> Grants::CheckSecurity(Json context, bool of_container) const {
  return ForFields(context, [&](std::string_view field, Json value) -> Result<> {
    // A container's value would win over one that is imposed on the pod.
    Json imposed = SecurityOf(own_template_, true)[field];
    if (!imposed) imposed = SecurityOf(own_template_, false)[field];
    BERTH_TRY(CheckImposed(imposed, value));
    const auto gives = [&](const auto& spec) {
      return AreEqual(SecurityOf(spec, of_container)[field], value);
    };
    if (IsHarmless(field, value) || std::ranges::any_of(templates_, gives)) return {};
    return NotOffered("templates");
  });
}

Result<> Grants::CheckImposed(Json imposed, Json value) const {
  if (!imposed || AreEqual(imposed, value)) return {};
  return Invalid("queue {} sets this to {}: remove it", queue_name_, imposed.Serialise());
}

Result<> Grants::CheckVariable(Json variable) const {
  if (variable["name"].text() == "NVIDIA_VISIBLE_DEVICES") {
    return Invalid("this would hand it GPUs that are not its own: ask for them under resources");
  }
  return InField(
      "valueFrom", ForFields(variable["valueFrom"], [this](std::string_view kind, Json source) {
        if (kind == "secretKeyRef") {
          return CheckListed(source["name"].text(), queue_.secrets, "secrets");
        }
        return IsAmong(kind, "fieldRef resourceFieldRef")
                   ? Result<>()
                   : Invalid("a queue offers no such source: give a value, or one of its secrets");
      }));
}

Result<> Grants::CheckVolume(Json volume, Json pod_spec) const {
  return ForFields(volume, [&](std::string_view kind, Json source) -> Result<> {
    if (IsAmong(kind, "downwardAPI emptyDir name")) return {};
    if (kind == "secret" && CheckListed(source["secretName"].text(), queue_.secrets, "secrets")) {
      return {};
    }
    bool is_read_only = false;
    for (const v1::VolumeConfig& offered : queue_.volumes) {
      const boost::json::value known = ToValue(offered.source());
      if (!offers_ || !IsWithin(source, Json(&known)[kind])) continue;
      if (!offered.read_only() || !IsWritten(volume["name"].text(), pod_spec)) return {};
      is_read_only = true;
    }
    if (!is_read_only) return NotOffered(kind == "secret" ? "secrets" : "volumes");
    return Invalid("queue {} offers this only to be read: mount it with readOnly", queue_name_);
  });
}

Result<> Grants::CheckListed(std::string_view name, const std::vector<std::string>& offered,
                             std::string_view list) const {
  if (offers_ && std::ranges::count(offered, name) > 0) return {};
  return NotOffered(list);
}

std::unexpected<Error> Grants::NotOffered(std::string_view list) const {
  return Fail(ErrorCode::kDenied,
              "queue {} does not offer this: remove it, or ask an operator to put it in the "
              "queue's {}{}",
              queue_name_, list,
              offers_ ? "" : fmt::format(", and {} in its namespaces", name_space_));
}

}  // namespace berth::bridges::monarch
