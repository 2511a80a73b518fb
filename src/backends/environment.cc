#include "backends/environment.h"

#include <algorithm>
#include <array>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::backends {
namespace {

constexpr std::string_view kRoleHostsPrefix = "BERTH_HOSTS_";
constexpr auto kTorchrunVariables = std::to_array<std::string_view>(
    {"PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE", "PET_MASTER_ADDR", "PET_MASTER_PORT"});
constexpr auto kGangPrefixes = std::to_array<std::string_view>(
    {"SLURM_", "SLURMD_", "PMI_", "BERTH_GANG", "BERTH_HOSTFILE", "BERTH_BASH_ENV", "OMPI_MCA_plm",
     "OMPI_MCA_ras", "OMPI_MCA_orte_", "PRTE_MCA_plm", "PRTE_MCA_ras", "PRTE_MCA_prte_default",
     "HYDRA_HOST_FILE", "HYDRA_LAUNCHER", "HYDRA_RMK", "HYDRA_ENV"});

}  // namespace

std::string RoleHostsVariable(const std::string& role) {
  std::string name = std::string(kRoleHostsPrefix) + ToUpper(role);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::map<std::string, std::string> ReplicaEnvironment(const internal::Start& start, int replica,
                                                      const std::vector<Rendezvous>& roles,
                                                      int picked_port) {
  const int role_index = static_cast<int>(start.replicas(replica).role());
  const internal::Start::Role& role = start.roles(role_index);
  const Rendezvous& peers = roles[role_index];
  const std::string rank = std::to_string(start.replicas(replica).rank());
  const std::string size = std::to_string(role.spec().replicas());
  const std::string port = std::to_string(peers.master_port);
  const int64_t whole_gpus = role.request().gpu_milli() / kMilli;

  std::map<std::string, std::string> env = {
      {"BERTH_JOB_ID", std::to_string(start.has_task() ? start.task().array() : start.key().job())},
      {"BERTH_ATTEMPT", std::to_string(start.key().attempt())},
      {"BERTH_ROLE", role.spec().name()},
      {"BERTH_REPLICA", rank},
      {"BERTH_REPLICAS", size},
      {"BERTH_HOSTS", Join(peers.hosts, ",")},
      {"MASTER_ADDR", peers.hosts.front()},
      {"MASTER_PORT", port},
  };
  if (start.has_task()) env["BERTH_ARRAY_INDEX"] = std::to_string(start.task().index());
  if (role.spec().port() != 0) {
    env["BERTH_PORT"] = std::to_string(role.spec().port());
  } else if (role.spec().has_port()) {
    env["BERTH_PORT"] = picked_port != 0 ? std::to_string(picked_port) : port;
  }
  for (int i = 0; i < start.roles_size(); ++i) {
    env[RoleHostsVariable(start.roles(i).spec().name())] = Join(roles[i].hosts, ",");
  }
  // There mpirun or srun decides what the ranks are.
  if (!role.spec().mpi()) {
    env.insert({{"NODE_RANK", rank},
                {"PET_NNODES", size},
                {"PET_NODE_RANK", rank},
                {"PET_NPROC_PER_NODE", std::to_string(std::max<int64_t>(whole_gpus, 1))},
                {"PET_MASTER_ADDR", peers.hosts.front()},
                {"PET_MASTER_PORT", port}});
    // With these, Lightning takes the replica for one worker and starts none for its other GPUs.
    if (whole_gpus <= 1) env.insert({{"RANK", rank}, {"WORLD_SIZE", size}, {"LOCAL_RANK", "0"}});
  }
  for (const auto& [name, value] : role.spec().env()) env[name] = value;
  return env;
}

bool IsReplicaVariable(std::string_view name) {
  return name == "RANK" || name == "WORLD_SIZE" || name == "LOCAL_RANK" || name == "NODE_RANK" ||
         std::ranges::count(kTorchrunVariables, name) > 0 || name == "BERTH_ARRAY_INDEX" ||
         name == "BERTH_PORT" || name.starts_with(kRoleHostsPrefix);
}

bool IsGangVariable(std::string_view name) {
  return name != "SLURM_CONF" &&
         std::ranges::any_of(kGangPrefixes, [name](auto each) { return name.starts_with(each); });
}

}  // namespace berth::backends
