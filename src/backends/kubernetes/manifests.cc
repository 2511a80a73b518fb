#include "backends/kubernetes/manifests.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>

#include "backends/gang.h"
#include "backends/kubernetes/manifests_merge.h"
#include "backends/kubernetes/manifests_volumes.h"
#include "base/quantity.h"
#include "base/text.h"
#include "kube/quantity.h"
#include "net/base64.h"
#include "schema/names.h"
#include "shim/codec.h"

namespace berth::backends::kubernetes {
namespace {

namespace json = boost::json;
using Variables = std::map<std::string, std::string>;

// Above those that replicas get as BERTH_PORT, and below PyTorch's. They differ, for the sake of
// pods on the host's network.
constexpr uint32_t kFirstLeaderPort = 29000;
constexpr uint32_t kLeaderPorts = 397;

json::object Selector(const Site& site) {
  return {{kServerLabel, site.install_id},
          {kJobLabel, std::to_string(site.id.job)},
          {kAttemptLabel, std::to_string(site.id.attempt)}};
}

json::object Metadata(const Site& site, const std::string& name, const std::string& owner) {
  json::object labels = Selector(site);
  labels["app.kubernetes.io/managed-by"] = "berth";
  json::object metadata{{"name", name}, {"labels", std::move(labels)}};
  if (!owner.empty()) {
    metadata["ownerReferences"].emplace_array().emplace_back(json::object{{"apiVersion", "v1"},
                                                                          {"kind", "Service"},
                                                                          {"name", site.Name()},
                                                                          {"uid", owner},
                                                                          {"controller", true}});
  }
  return metadata;
}

// `text` such that the kubelet's expansion of $(NAME) gives it back.
json::string Literal(const std::string& text) {
  json::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

json::array Literals(const google::protobuf::RepeatedPtrField<std::string>& words) {
  json::array literals;
  for (const std::string& word : words) literals.emplace_back(Literal(word));
  return literals;
}

json::object SecretVariable(std::string_view name, std::string_view source) {
  const size_t slash = source.find('/');
  json::object variable{{"name", name}};
  variable["valueFrom"].emplace_object()["secretKeyRef"] =
      json::object{{"name", source.substr(0, slash)}, {"key", source.substr(slash + 1)}};
  return variable;
}

json::array Environment(const Site& site, const internal::Start::Role& role,
                        const Variables& variables, const Variables& shared) {
  json::array env;
  for (const auto& [name, source] : schema::Sorted(role.spec().secret_env())) {
    env.emplace_back(SecretVariable(name, source));
  }
  for (const auto& [name, value] : variables) {
    if (role.spec().secret_env().contains(name)) continue;
    json::object variable{{"name", name}};
    const auto source = std::ranges::find(shared, value, &Variables::value_type::second);
    if (source == shared.end()) {
      variable["value"] = Literal(value);
    } else {
      variable["valueFrom"].emplace_object()["configMapKeyRef"] =
          json::object{{"name", site.Name()}, {"key", source->first}};
    }
    env.emplace_back(std::move(variable));
  }
  return env;
}

json::object Resources(const internal::Start::Role& role) {
  json::object requests;
  json::object limits;
  for (const auto& [name, amount] : role.request().resources()) {
    requests[name] = kube::FormatQuantity(name, amount);
    const bool cannot_be_overcommitted = name.contains('/') || name.starts_with("hugepages-");
    if (cannot_be_overcommitted || (name == kMemory && role.spec().has_memory())) {
      limits[name] = requests[name];
    }
  }
  for (const auto& [name, amount] : role.limits()) {
    limits[name] = kube::FormatQuantity(name, amount);
  }
  if (const int64_t gpus = (role.request().gpu_milli() + kMilli - 1) / kMilli; gpus > 0) {
    limits[kGpuResource] = requests[kGpuResource] = std::to_string(gpus);
  }
  return {{"requests", std::move(requests)}, {"limits", std::move(limits)}};
}

json::array Tolerations(const internal::Start::Role& role) {
  json::array tolerations;
  for (const v1::Toleration& each : role.spec().tolerations()) {
    tolerations.emplace_back(
        json::object{{"key", each.key()},
                     {"operator", each.key().empty() ? "Exists" : each.operator_().c_str()},
                     {"value", each.value()},
                     {"effect", each.effect()}});
  }
  if (role.request().gpu_milli() > 0) {
    tolerations.emplace_back(json::object{{"key", kGpuResource}, {"operator", "Exists"}});
  }
  return tolerations;
}

template <typename Map>
json::object ToObject(const Map& map) {
  json::object object;
  for (const auto& [key, value] : map) object[key] = value;
  return object;
}

json::array PullSecrets(const internal::Start& start) {
  json::array secrets;
  for (const std::string& name : start.pull_secrets()) {
    secrets.emplace_back(nullptr).emplace_object()["name"] = name;
  }
  return secrets;
}

json::object Container(const internal::Start::Role& role, json::array env) {
  json::object container{{"name", kContainerName},
                         {"image", role.spec().image()},
                         {"resources", Resources(role)},
                         {"command", Literals(role.spec().command())},
                         {"args", Literals(role.spec().args())},
                         {"env", std::move(env)}};
  if (!role.spec().workdir().empty()) container["workingDir"] = role.spec().workdir();
  return container;
}

// The role's templates, over what Berth chooses where they are silent.
json::object BasePod(const internal::Start::Role& role) {
  json::object pod{{"apiVersion", "v1"}, {"kind", "Pod"}};
  // An autoscaler takes a pod with an owner for one that can be moved.
  pod["metadata"].emplace_object()["annotations"] =
      json::object{{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
                   {"karpenter.sh/do-not-disrupt", "true"}};
  pod["spec"].emplace_object()["enableServiceLinks"] = false;
  MergeInto(pod, MergeTemplates(role.templates()));
  json::object& spec = pod["spec"].as_object();
  if (!spec.contains("serviceAccountName")) spec.emplace("automountServiceAccountToken", false);
  return pod;
}

// A variable can only refer to those before it, and only a template's refer to any.
void MoveTemplateVariablesLast(json::object& pod, const Variables& own) {
  json::array& env = pod["spec"].at("containers").at(0).at("env").as_array();
  json::array last;
  for (json::value& variable : std::exchange(env, {})) {
    const bool is_own = own.contains(kube::Json(&variable)["name"].string());
    (is_own ? env : last).push_back(std::move(variable));
  }
  env.insert(env.end(), last.begin(), last.end());
}

}  // namespace

std::string GangSecretName(const Site& site, const internal::Start& start) {
  return fmt::format("{}-{:x}", site.Name(), start.start_micros());
}

Manifests::Manifests(const Site& site, const internal::Start& start)
    : site_(site), start_(start), rendezvous_(start.roles_size(), {.master_port = kMasterPort}) {
  const std::string domain = NeedsGate(start) ? "." + site.Name() : "";
  for (int i = 0; i < start.replicas_size(); ++i) {
    rendezvous_[start.replicas(i).role()].hosts.push_back(HostName(start, i) + domain);
  }
  if (!NeedsGate(start)) return;
  for (int i = 0; i < start.roles_size(); ++i) {
    shared_[RoleHostsVariable(start.roles(i).spec().name())] = Join(rendezvous_[i].hosts, ",");
  }
}

std::string Manifests::Service() const {
  return json::serialize(json::object{{"apiVersion", "v1"},
                                      {"kind", "Service"},
                                      {"metadata", Metadata(site_, site_.Name(), "")},
                                      {"spec", json::object{{"clusterIP", "None"},
                                                            {"publishNotReadyAddresses", true},
                                                            {"selector", Selector(site_)}}}});
}

std::string Manifests::ConfigMap(const std::string& owner) const {
  return json::serialize(json::object{{"apiVersion", "v1"},
                                      {"kind", "ConfigMap"},
                                      {"metadata", Metadata(site_, site_.Name(), owner)},
                                      {"immutable", true},
                                      {"data", ToObject(shared_)}});
}

std::string Manifests::GangSecret(const std::string& owner) const {
  json::object cards;
  for (int role = 0; role < start_.roles_size(); ++role) {
    if (!start_.roles(role).spec().mpi()) continue;
    shim::Card card = GangCard(start_, role, rendezvous_[role].hosts,
                               kFirstLeaderPort + (site_.id.job * 7 + role) % kLeaderPorts);
    card.in_pod = true;
    cards[RoleLabel(start_, role)] = net::EncodeBase64(shim::Pack(card));
  }
  return json::serialize(
      json::object{{"apiVersion", "v1"},
                   {"kind", "Secret"},
                   {"metadata", Metadata(site_, GangSecretName(site_, start_), owner)},
                   {"immutable", true},
                   {"data", std::move(cards)}});
}

std::string Manifests::Pod(int replica, const std::string& owner) const {
  const int role_index = static_cast<int>(start_.replicas(replica).role());
  const internal::Start::Role& role = start_.roles(role_index);
  json::value pod = BasePod(role);

  Variables variables = ReplicaEnvironment(start_, replica, rendezvous_);
  // CUDA images set this to "all", which NVIDIA's runtime obeys whatever the pod requests.
  if (role.request().gpu_milli() == 0) variables.emplace("NVIDIA_VISIBLE_DEVICES", "void");
  json::object container = Container(role, Environment(site_, role, variables, shared_));
  if (NeedsGate(start_)) {
    // This holds the container back even if the user has replaced every host variable.
    json::value& source = container["envFrom"].emplace_array().emplace_back(nullptr);
    source.emplace_object()["configMapRef"].emplace_object()["name"] = site_.Name();
  }

  json::object spec{
      {"schedulerName", "berth"},
      {"restartPolicy", "Never"},
      {"hostname", HostName(start_, replica)},
      {"subdomain", site_.Name()},
      // As process 1, a command without a handler would never notice SIGTERM.
      {"shareProcessNamespace", true},
      {"terminationGracePeriodSeconds",
       std::chrono::ceil<std::chrono::seconds>(Duration(start_.grace_micros())).count()},
      {"nodeSelector", ToObject(role.spec().node_selector())},
      {"tolerations", Tolerations(role)},
      {"imagePullSecrets", PullSecrets(start_)},
  };
  JobVolumes volumes =
      VolumesOf(role, kube::Json(&pod)["spec"]["containers"].Find("name", kContainerName));
  spec["volumes"] = std::move(volumes.volumes);
  container["volumeMounts"] = std::move(volumes.mounts);
  spec["containers"].emplace_array().emplace_back(std::move(container));

  json::object metadata = Metadata(site_, PodName(site_, start_, replica), owner);
  json::object& labels = metadata["labels"].as_object();
  labels["berth.dev/role"] = RoleLabel(start_, role_index);
  labels["berth.dev/replica"] = std::to_string(start_.replicas(replica).rank());
  metadata["annotations"] =
      json::object{{"berth.dev/job-name", start_.job_name()}, {"berth.dev/owner", start_.owner()}};

  MergeInto(pod.at("metadata").as_object(), std::move(metadata));
  MergeInto(pod.at("spec").as_object(), std::move(spec));
  if (!role.templates().empty()) MoveTemplateVariablesLast(pod.as_object(), variables);
  return json::serialize(pod);
}

}  // namespace berth::backends::kubernetes
