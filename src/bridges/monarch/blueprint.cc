#include "bridges/monarch/blueprint.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "bridges/monarch/grants.h"
#include "bridges/monarch/names.h"
#include "kube/quantity.h"
#include "schema/names.h"

namespace berth::bridges::monarch {
namespace {

namespace json = boost::json;

// The field, which is made if it is missing or of another type.
json::object& ObjectIn(json::object& parent, std::string_view field) {
  json::value& value = parent[field];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

json::array& ArrayIn(json::object& parent, std::string_view field) {
  json::value& value = parent[field];
  return value.is_array() ? value.get_array() : value.emplace_array();
}

Result<> CheckKind(const json::object& parent, std::string_view field, json::kind kind) {
  const json::value* value = parent.if_contains(field);
  if (value == nullptr || value->is_null() || value->kind() == kind) return {};
  return InField<void>(field,
                       Invalid("this takes a {}", kind == json::kind::array ? "list" : "map"));
}

// Of the parts that Berth adds to. The API server judges the rest.
Result<> CheckSpecShape(const json::object& spec) {
  BERTH_TRY(CheckKind(spec, "securityContext", json::kind::object));
  for (const char* kind : {"containers", "initContainers"}) {
    BERTH_TRY(CheckKind(spec, kind, json::kind::array));
    if (!spec.contains(kind) || spec.at(kind).is_null()) continue;
    int index = 0;
    for (const json::value& container : spec.at(kind).get_array()) {
      const std::string field = fmt::format("{}[{}]", kind, index++);
      if (!container.is_object()) return InField<void>(field, Invalid("this takes a map"));
      BERTH_TRY(InField(field, CheckKind(container.get_object(), "env", json::kind::array)));
      BERTH_TRY(
          InField(field, CheckKind(container.get_object(), "securityContext", json::kind::object)));
    }
  }
  if (!kube::Json(spec.if_contains("containers")).items().empty()) return {};
  return InField<void>("containers", Invalid("there is nothing to run: give a container"));
}

Result<> CheckMetadataShape(const json::object& metadata) {
  for (const auto& [field, value] : metadata) {
    if (field == "labels" || field == "annotations") {
      BERTH_TRY(CheckKind(metadata, field, json::kind::object));
    } else if (!value.is_null() && field != "name" && field != "namespace") {
      return InField<void>(field, Invalid("a mesh's pods cannot have this: remove it"));
    }
  }
  return {};
}

// As a PodTemplateSpec, although Monarch before 0.5 sends a bare PodSpec.
Result<json::object> ReadTemplate(kube::Json given) {
  boost::system::error_code error;
  json::value parsed = json::parse(given.Serialise(), error);
  if (error == json::error::too_deep) return Invalid("this is nested more deeply than any pod is");
  if (!parsed.is_object()) return Invalid("give a pod's metadata and spec");
  json::object pod;
  if (given["containers"]) {
    pod["spec"] = std::move(parsed);
  } else {
    pod = std::move(parsed.get_object());
  }
  for (const auto& [field, value] : pod) {
    if (field != "metadata" && field != "spec") {
      return InField<json::object>(field, Invalid("a template has only metadata and spec"));
    }
    BERTH_TRY(CheckKind(pod, field, json::kind::object));
  }
  BERTH_TRY(InField("metadata", CheckMetadataShape(ObjectIn(pod, "metadata"))));
  return pod;
}

Result<> CheckCourse(kube::Json spec, const Policy& policy) {
  if (spec["restartPolicy"] && spec["restartPolicy"].text() != "Always") {
    return InField<void>("restartPolicy", Invalid("a mesh's workers always restart: remove this"));
  }
  if (spec["activeDeadlineSeconds"]) {
    return InField<void>("activeDeadlineSeconds",
                         Invalid("give the mesh the annotation berth.dev/time instead"));
  }
  const std::string scheduler = spec["schedulerName"].string();
  if (scheduler.empty() || scheduler == "default-scheduler" || scheduler == "berth" ||
      std::ranges::count(policy.kubernetes.scheduler_names(), scheduler) > 0) {
    return {};
  }
  return InField<void>("schedulerName", Invalid("Berth places the meshes here: remove this"));
}

// The client dials the pod's MONARCH_PORT, and never reads the mesh.
Result<uint16_t> ChoosePort(kube::Json mesh_port, kube::Json pod_spec) {
  const auto asked = mesh_port ? ParseNumber<uint16_t>(mesh_port.literal()) : kDefaultPort;
  if (asked.value_or(0) == 0) return Invalid("give a port from 1 to 65535");
  const std::optional<uint16_t> stated = StatedPort(pod_spec);
  const auto sets_it = [](kube::Json container) {
    return static_cast<bool>(container["env"].Find("name", kPortVariable));
  };
  if (!stated && std::ranges::any_of(pod_spec["containers"].items(), sets_it)) {
    return Invalid(
        "the client reads the template's {} only as a value such as \"26600\": write it "
        "so, or remove it",
        kPortVariable);
  }
  if (stated && stated != asked && asked != kDefaultPort) {
    return Invalid("this is {}, and the template's {} is {}: make them agree", *asked,
                   kPortVariable, *stated);
  }
  return stated.value_or(*asked);
}

void AddVariable(json::object& container, std::string_view name, const std::string& value) {
  // First, so that the others can refer to it.
  json::array& env = ArrayIn(container, "env");
  env.insert(env.begin(), json::object{{"name", name}, {"value", value}});
}

// Without a probe a pod is Ready before it listens, and the client dials it then.
void EquipWorker(json::array& containers, uint16_t port) {
  const auto states_port = [](const json::value& container) {
    return static_cast<bool>(kube::Json(&container)["env"].Find("name", kPortVariable));
  };
  const auto is_named_worker = [](const json::value& container) {
    return kube::Json(&container)["name"].text() == "worker";
  };
  json::value* worker = std::ranges::find_if(containers, states_port);
  if (worker == containers.end()) {
    worker = std::ranges::find_if(containers, is_named_worker);
    if (worker == containers.end()) worker = containers.begin();
    AddVariable(worker->get_object(), kPortVariable, std::to_string(port));
  }
  if (kube::Json(worker)["readinessProbe"]) return;
  json::object& probe = ObjectIn(worker->get_object(), "readinessProbe");
  ObjectIn(probe, "tcpSocket")["port"] = port;
  probe["periodSeconds"] = 2;
  probe["timeoutSeconds"] = 2;
}

// CUDA's images ask NVIDIA's runtime for every GPU of the node.
void HideOthersGpus(json::value& container) {
  for (const auto& [resource, amount] : kube::Json(&container)["resources"]["limits"].fields()) {
    const bool is_some = kube::Quantity::Parse(amount.literal()) > kube::Quantity();
    if (resource.starts_with("nvidia.com/") && is_some) return;
  }
  AddVariable(container.get_object(), "NVIDIA_VISIBLE_DEVICES", "void");
}

void EquipSpec(json::object& spec, const Blueprint& blueprint) {
  spec["schedulerName"] = "berth";
  spec["subdomain"] = ServiceName(blueprint.mesh_name);
  if (kube::Json(spec.if_contains("serviceAccountName")).text().empty()) {
    spec["automountServiceAccountToken"] = false;
  }
  EquipWorker(ArrayIn(spec, "containers"), blueprint.port);
  for (const char* kind : {"containers", "initContainers"}) {
    if (spec.contains(kind)) std::ranges::for_each(ArrayIn(spec, kind), HideOthersGpus);
  }
}

json::object Selector(const Blueprint& blueprint) {
  return {{kAppLabel, kAppName}, {kMeshLabel, blueprint.mesh_name}};
}

void Claim(json::object& metadata, const Blueprint& blueprint) {
  for (const auto& [key, value] : Selector(blueprint)) ObjectIn(metadata, "labels")[key] = value;
  ArrayIn(metadata, "ownerReferences")
      .push_back(json::object{{"apiVersion", kApiVersion},
                              {"kind", kKind},
                              {"name", blueprint.mesh_name},
                              {"uid", blueprint.mesh_uid},
                              {"controller", true}});
}

void EquipMetadata(json::object& metadata, const Blueprint& blueprint) {
  metadata.erase("namespace");
  Claim(metadata, blueprint);
  json::object& annotations = ObjectIn(metadata, "annotations");
  for (const auto& [key, value] : blueprint.terms.annotations) annotations[key] = value;
  annotations[kGangKey] = blueprint.gang;
  annotations[kGangSizeKey] = std::to_string(blueprint.replicas);
}

}  // namespace

Result<Blueprint> Blueprint::For(const Mesh& mesh, const Policy& policy) {
  const kube::JsonDocument document(mesh.json);
  const kube::Json spec = document.root()["spec"];
  Blueprint blueprint{.mesh_name = mesh.name, .mesh_uid = mesh.uid};
  BERTH_TRY(InField("metadata.name", schema::CheckDnsLabel(mesh.name)));
  const int64_t replicas = spec["replicas"].integer();
  if (replicas < 1 || replicas > policy.bridge.max_replicas()) {
    return InField<Blueprint>(
        "spec.replicas", Invalid("give a number from 1 to {}, which is bridges.monarch.maxReplicas",
                                 policy.bridge.max_replicas()));
  }
  blueprint.replicas = static_cast<uint32_t>(replicas);

  BERTH_ASSIGN(blueprint.pod, InField("spec.podTemplate", ReadTemplate(spec["podTemplate"])));
  const char* spec_field =
      spec["podTemplate"]["containers"] ? "spec.podTemplate" : "spec.podTemplate.spec";
  json::object& pod_spec = ObjectIn(blueprint.pod, "spec");
  const kube::Json view(blueprint.pod.if_contains("spec"));
  const kube::Json pod_metadata(blueprint.pod.if_contains("metadata"));
  BERTH_TRY(InField(spec_field, CheckSpecShape(pod_spec)));
  BERTH_TRY(InField(spec_field, CheckCourse(view, policy)));
  BERTH_ASSIGN(blueprint.port, InField("spec.port", ChoosePort(spec["port"], view)));
  BERTH_ASSIGN(blueprint.terms, ReadTerms(document.root()["metadata"], pod_metadata, policy));
  const Grants grants(policy.rules, blueprint.terms.queue, mesh.name_space, policy.job_namespace);
  BERTH_TRY(InField(spec_field, grants.Check(view)));

  std::string content = fmt::format("{} {} ", mesh.uid, blueprint.port);
  spec["podTemplate"].AppendTo(content);
  for (const auto& [key, value] : blueprint.terms.stated)
    content += fmt::format(" {}={}", key, value);
  blueprint.gang = GangName(mesh.name, content);

  grants.Impose(pod_spec);
  EquipSpec(pod_spec, blueprint);
  EquipMetadata(ObjectIn(blueprint.pod, "metadata"), blueprint);
  return blueprint;
}

std::string Blueprint::Pod(uint32_t rank) const {
  json::object made = pod;
  const std::string name = PodName(mesh_name, rank);
  ObjectIn(made, "spec")["hostname"] = name;
  json::object& metadata = ObjectIn(made, "metadata");
  metadata["name"] = name;
  ObjectIn(metadata, "labels")[kRankLabel] = std::to_string(rank);
  return json::serialize(made);
}

std::string Blueprint::Service() const {
  json::object made;
  ObjectIn(made, "metadata")["name"] = ServiceName(mesh_name);
  Claim(ObjectIn(made, "metadata"), *this);
  json::object& spec = ObjectIn(made, "spec");
  spec["clusterIP"] = "None";
  // Workers look up each other's names, and their own, before they listen.
  spec["publishNotReadyAddresses"] = true;
  spec["selector"] = Selector(*this);
  ArrayIn(spec, "ports").push_back(json::object{{"name", "monarch"}, {"port", port}});
  return json::serialize(made);
}

}  // namespace berth::bridges::monarch
