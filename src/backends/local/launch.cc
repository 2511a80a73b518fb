#include "backends/local/launch.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <utility>

#include "backends/environment.h"
#include "backends/local/engine.h"
#include "base/quantity.h"
#include "base/text.h"

namespace berth::backends::local {
namespace {

using Environment = std::map<std::string, std::string>;
using Place = LocalOptions::Place;

// Read as the program is loaded: the server then raises its own, which breaks select() in others.
const rlim_t kInheritedOpenFiles = [] {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}();

Environment InheritedEnvironment(const v1::Submitter& submitter, const Account& account) {
  if (submitter.env().empty()) {
    return {{"HOME", account.home},    {"USER", account.name},
            {"LOGNAME", account.name}, {"SHELL", account.shell},
            {"LANG", "C.UTF-8"},       {"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  }
  Environment env;
  for (const std::string& escaped : submitter.env()) {
    const std::string entry = RestoreRawBytes(escaped);
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    std::string name = entry.substr(0, equals);
    if (!IsReplicaVariable(name)) env.emplace(std::move(name), entry.substr(equals + 1));
  }
  return env;
}

// What is submitted from inside an sbatch job, Berth's or Slurm's, must not take itself for that.
void ForgetOuterGang(Environment& env) {
  if (!env.contains("BERTH_GANG") && !env.contains("SLURM_JOB_ID")) return;
  if (const auto own = env.find("BERTH_BASH_ENV"); own != env.end()) env["BASH_ENV"] = own->second;
  std::erase_if(env, [](const auto& entry) { return IsGangVariable(entry.first); });
}

// The image's, with the folder that this process was started in.
v1::Submitter WorkersSurroundings() {
  v1::Submitter own;
  std::error_code error;
  own.set_workdir(EscapeRawBytes(std::filesystem::current_path(error).native()));
  for (const std::string& entry : EnvironmentForOthers()) own.add_env(EscapeRawBytes(entry));
  return own;
}

// The submitter's values of these describe another machine.
void DescribeThisMachine(const Account& account, Environment& env) {
  env["HOME"] = account.home;
  env["USER"] = env["LOGNAME"] = account.name;
  if (utsname system{}; env.contains("HOSTNAME") && uname(&system) == 0) {
    env["HOSTNAME"] = system.nodename;
  }
}

std::string HomeOr(const Account& account, const char* otherwise) {
  return access(account.home.c_str(), F_OK) == 0 ? account.home : otherwise;
}

std::string Folder(const v1::Submitter& submitter, const v1::Role& role, const Account& account,
                   const std::string& work_folder) {
  std::string base = work_folder.empty() ? RestoreRawBytes(submitter.workdir()) : work_folder;
  if (base.empty()) base = HomeOr(account, "/");
  const std::string workdir = RestoreRawBytes(role.workdir());
  if (workdir.empty()) return base;
  return workdir.starts_with('/') ? workdir : base + (base.ends_with('/') ? "" : "/") + workdir;
}

void ShowDevices(const internal::Start::Replica& replica, const Gpus& gpus, Environment& env) {
  if (replica.devices().empty() && !gpus.present) return;
  env["CUDA_VISIBLE_DEVICES"] = Join(GpuIds(replica, gpus), ",");
  // nvidia-smi counts in this order, while CUDA would put the fastest first.
  env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
}

}  // namespace

int64_t MemoryLimit(const internal::Start::Role& role) {
  const std::string memory(kMemory);
  if (role.limits().contains(memory)) return role.limits().at(memory);
  const auto& requested = role.request().resources();
  return role.spec().has_memory() && requested.contains(memory) ? requested.at(memory) : 0;
}

std::vector<std::string> GpuIds(const internal::Start::Replica& replica, const Gpus& gpus) {
  std::vector<std::string> ids;
  for (const uint32_t device : replica.devices()) ids.push_back(gpus.Id(device));
  return ids;
}

std::vector<std::string> RoleHosts(const internal::Start& start, int role) {
  std::vector<std::string> hosts(start.roles(role).spec().replicas(), kHost);
  for (const internal::Start::Replica& peer : start.replicas()) {
    if (std::cmp_equal(peer.role(), role) && !peer.address().empty()) {
      hosts.at(peer.rank()) = peer.address();
    }
  }
  return hosts;
}

shim::Launch DescribeLaunch(const internal::Start& start, int replica, const Account& account,
                            Place place, const Gpus& gpus, const Allotment& allotment) {
  const internal::Start::Role& role = start.roles(static_cast<int>(start.replicas(replica).role()));
  const v1::Submitter submitter =
      place == Place::kWorker ? WorkersSurroundings() : start.submitter();
  shim::Launch launch{.open_files = kInheritedOpenFiles,
                      .switch_user = account.uid != geteuid(),
                      .uid = account.uid,
                      .gid = account.gid,
                      .groups = account.groups,
                      .deadline_micros = start.deadline_micros(),
                      .grace_micros = start.grace_micros(),
                      .memory_bytes = MemoryLimit(role),
                      .unpack_folder = allotment.work_folder,
                      .input = replica == 0 && (start.stdin() || start.tty()),
                      .terminal = replica == 0 && start.tty(),
                      .port = static_cast<uint32_t>(allotment.port)};
  if (submitter.has_umask()) launch.umask = submitter.umask();
  for (const auto* words : {&role.spec().command(), &role.spec().args()}) {
    for (const std::string& word : *words) launch.command.push_back(RestoreRawBytes(word));
  }

  Environment env;
  if (role.spec().image().empty()) {
    launch.folder = Folder(submitter, role.spec(), account, allotment.work_folder);
    env = InheritedEnvironment(submitter, account);
    ForgetOuterGang(env);
    const bool chose_folder = role.spec().has_workdir() || start.has_upload();
    if (chose_folder || !env.contains("PWD")) env["PWD"] = launch.folder;
    if (place == Place::kAgent) {
      DescribeThisMachine(account, env);
      launch.spare_folder = chose_folder ? launch.folder : HomeOr(account, "/tmp");
    }
    ShowDevices(start.replicas(replica), gpus, env);
  }
  if (launch.terminal) env.emplace("TERM", "xterm");
  std::vector<Rendezvous> roles(start.roles_size(), {.master_port = allotment.master_port});
  for (int i = 0; i < start.roles_size(); ++i) roles[i].hosts = RoleHosts(start, i);
  for (const auto& [name, value] : ReplicaEnvironment(start, replica, roles, allotment.port)) {
    env[RestoreRawBytes(name)] = RestoreRawBytes(value);
  }
  for (const auto& [name, value] : env) launch.env.push_back(fmt::format("{}={}", name, value));
  return launch;
}

}  // namespace berth::backends::local
