#include "backends/kubernetes/in_pod/outfit.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "backends/kubernetes/manifests.h"
#include "base/quantity.h"
#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

namespace json = boost::json;

// Below the ports that Linux hands out, and the one above.
constexpr uint32_t kFirstPickedPort = 20000;
constexpr uint32_t kPickedPorts = 9000;
constexpr int kExecutableMode = 0555;
constexpr const char* kCardFolder = "/.berth-cards";
constexpr size_t kMaxDepth = 256;

const v1::Role& RoleOf(const internal::Start& start, int replica) {
  return start.roles(static_cast<int>(start.replicas(replica).role())).spec();
}

json::array& List(json::object& parent, std::string_view field) {
  json::value& list = parent[field];
  return list.is_array() ? list.get_array() : list.emplace_array();
}

json::object* FindNamed(json::array& list, std::string_view name) {
  json::value* const found = std::ranges::find_if(
      list, [name](const json::value& item) { return kube::Json(&item)["name"].text() == name; });
  return found == list.end() ? nullptr : &found->as_object();
}

void Mount(json::object& container, std::string_view volume, std::string_view path) {
  List(container, "volumeMounts").emplace_back(json::object{{"name", volume}, {"mountPath", path}});
}

void AddVolume(json::object& spec, std::string_view name, std::string_view kind,
               json::object source) {
  json::object volume;
  volume["name"] = name;
  volume[kind] = std::move(source);
  List(spec, "volumes").emplace_back(std::move(volume));
}

std::string_view FolderOf(std::string_view path) { return path.substr(0, path.rfind('/')); }

void AddPort(json::object& main, const v1::Role& role, uint32_t port) {
  json::array& env = List(main, "env");
  json::object variable{{"name", "BERTH_PORT"}, {"value", std::to_string(port)}};
  if (json::object* present = FindNamed(env, "BERTH_PORT"); present == nullptr) {
    env.emplace(env.begin(), std::move(variable));
  } else if (!role.env().contains("BERTH_PORT")) {
    *present = std::move(variable);
  }
  if (main.contains("readinessProbe")) return;
  json::object& probe = main["readinessProbe"].emplace_object();
  probe["tcpSocket"].emplace_object()["port"] = port;
  probe["periodSeconds"] = 1;
}

// It has the replica's image, the only one that the node is sure to get, and its user. With the
// same CPU and memory it changes neither the pod's size nor its class.
json::object SyncContainer(const json::object& main) {
  json::object container;
  container["name"] = kSyncContainer;
  container["command"] = json::array{kShimProgram, "await", kUnpackedMark};
  for (const char* field : {"image", "imagePullPolicy", "securityContext"}) {
    if (const json::value* value = main.if_contains(field)) container[field] = *value;
  }
  json::object& resources = container["resources"].emplace_object();
  for (const auto& [kind, amounts] : kube::Json(main.if_contains("resources")).fields()) {
    for (const auto& [name, amount] : amounts.fields()) {
      if (name != kCpu && name != kMemory && name != "ephemeral-storage") continue;
      if (!resources.contains(kind)) resources[kind].emplace_object();
      resources[kind].as_object()[name] = amount.literal();
    }
  }
  List(container, "env")
      .emplace_back(json::object{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}});
  Mount(container, "berth-shim", FolderOf(kShimProgram));
  Mount(container, "berth-work", kWorkFolder);
  Mount(container, "berth-sync", FolderOf(kUnpackedMark));
  return container;
}

void AddGang(json::object& spec, json::object& main, const Site& site, const internal::Start& start,
             int replica) {
  const internal::Start::Replica& own = start.replicas(replica);
  const std::vector<std::string> words =
      GangWords(kShimProgram,
                fmt::format("{}/{}", kCardFolder, RoleLabel(start, static_cast<int>(own.role()))),
                shim::kGangFolder, own.rank());
  json::array& command = List(main, "command");
  command.insert(command.begin(), words.begin(), words.end());
  AddVolume(spec, "berth-cards", "secret", {{"secretName", GangSecretName(site, start)}});
  AddVolume(spec, "berth-gang", "emptyDir", {});
  Mount(main, "berth-cards", kCardFolder);
  Mount(main, "berth-gang", shim::kGangFolder);
  if (!NeedsGate(start)) return;
  // Slurm's scripts expect a node's name to be its `hostname`, and the others to know that.
  json::value& dns = spec["dnsConfig"];
  List(dns.is_object() ? dns.get_object() : dns.emplace_object(), "searches")
      .emplace_back(fmt::format("{}.{}.svc.cluster.local", site.Name(), site.name_space));
}

}  // namespace

uint32_t ReplicaPort(const internal::Start& start, int replica) {
  const v1::Role& role = RoleOf(start, replica);
  if (role.port() != 0) return role.port();
  // They differ, for the sake of pods on the host's network.
  if (role.has_port()) return kFirstPickedPort + (start.key().job() * 61 + replica) % kPickedPorts;
  const auto chosen = role.env().find("MASTER_PORT");
  if (chosen == role.env().end()) return kMasterPort;
  return ParseNumber<uint16_t>(chosen->second).value_or(0);
}

std::string FitOut(std::string_view pod, const Site& site, const internal::Start& start,
                   int replica, std::string_view shared_shim) {
  json::parse_options deep;
  deep.max_depth = kMaxDepth;
  json::value whole = json::parse(pod, {}, deep);
  json::object& spec = whole.at("spec").as_object();
  const v1::Role& role = RoleOf(start, replica);
  // Adding to `spec` moves its fields, but not the items of its lists.
  json::object& main = *FindNamed(List(spec, "containers"), kContainerName);

  if (role.has_port()) AddPort(main, role, ReplicaPort(start, replica));
  if (TakesAttach(start, replica)) {
    main["stdin"] = true;
    main["tty"] = start.tty();
    // Only so can its input end. A terminal stays, for whoever attaches next.
    main["stdinOnce"] = !start.tty();
  }

  AddVolume(spec, "berth-shim", "configMap",
            {{"name", NeedsShim(start) ? std::string(shared_shim) : LateShimName(site)},
             {"optional", !NeedsShim(start)},
             {"defaultMode", kExecutableMode}});
  Mount(main, "berth-shim", FolderOf(kShimProgram));
  if (role.mpi()) AddGang(spec, main, site, start, replica);
  if (!start.has_upload()) return json::serialize(whole);

  AddVolume(spec, "berth-work", "emptyDir", {});
  AddVolume(spec, "berth-sync", "emptyDir", {});
  Mount(main, "berth-work", kWorkFolder);
  if (const std::string& inner = role.workdir(); !inner.starts_with('/')) {
    main["workingDir"] = inner.empty() ? kWorkFolder : fmt::format("{}/{}", kWorkFolder, inner);
  }
  // After a sidecar it would add to the pod's size.
  json::array& steps = List(spec, "initContainers");
  steps.emplace(steps.begin(), SyncContainer(main));
  return json::serialize(whole);
}

}  // namespace berth::backends::kubernetes
