#include "backends/local/container_launch.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "shim/card.h"

namespace berth::backends::local {
namespace {

using Words = std::vector<std::string>;

// As in a pod.
constexpr std::string_view kSyncedFolder = "/berth/work";
// Podman takes "dir:x" and the like for a file, which it would read with the engine's rights.
constexpr std::array<std::string_view, 10> kTransports = {"atomic",        "containers-storage",
                                                          "dir",           "docker-archive",
                                                          "docker-daemon", "oci",
                                                          "oci-archive",   "ostree",
                                                          "sif",           "tarball"};

void Replace(Words& env, const std::string& name, const std::string& value) {
  std::erase_if(env, [&](const std::string& entry) { return entry.starts_with(name + "="); });
  env.push_back(name + "=" + value);
}

Result<> CheckExpressible(const shim::Launch& launch, const v1::Role& role, const Engine& engine) {
  const std::string_view head = Split(role.image(), ':').front();
  if (engine.is_podman && role.image().contains(':') && std::ranges::count(kTransports, head) > 0) {
    return Invalid("podman would take the image {} for a file: name its registry too",
                   role.image());
  }
  for (const std::string& entry : launch.env) {
    if (!entry.contains('\n') && !entry.ends_with('\r')) continue;
    return Invalid(
        "{} has a line break, which a container on a machine cannot be given: encode "
        "it, as with base64",
        Split(entry, '=').front());
  }
  if (launch.unpack_folder.empty() && !role.workdir().empty() && role.workdir()[0] != '/') {
    return Invalid("in a container, workdir must be absolute unless a folder is synced");
  }
  return {};
}

// The engine has more rights than the owner if it is root's, as Docker's daemon is. Whoever owns
// the synced folder must also be able to delete what the job wrote there.
void AddUser(const shim::Launch& launch, const ContainerSetting& setting, Words& words) {
  if (!launch.switch_user && (setting.uid == 0 || setting.engine.is_podman)) {
    if (!launch.unpack_folder.empty()) words.emplace_back("--user=0:0");
    return;
  }
  words.insert(words.end(), {fmt::format("--user={}:{}", launch.uid, launch.gid), "--cap-drop=ALL",
                             "--security-opt=no-new-privileges"});
  for (const uint32_t group : launch.groups) words.push_back(fmt::format("--group-add={}", group));
}

void AddGpus(const ContainerSetting& setting, shim::Launch& launch, Words& words) {
  const std::string ids = Join(setting.gpus, ",");
  const bool by_name = !setting.engine.is_podman && !ids.empty();
  // CUDA images set this to "all", which NVIDIA's runtime obeys whatever else is asked for.
  Replace(launch.env, "NVIDIA_VISIBLE_DEVICES", by_name ? ids : "void");
  if (by_name) return words.push_back(fmt::format("--gpus=\"device={}\"", ids));
  for (const std::string& id : setting.gpus) words.push_back("--device=nvidia.com/gpu=" + id);
}

void AddMemory(int64_t limit_bytes, int64_t shm_bytes, Words& words) {
  if (limit_bytes > 0) {
    words.push_back(fmt::format("--memory={}", limit_bytes));
    words.push_back(fmt::format("--memory-swap={}", limit_bytes));
  }
  // As much as a process would find. The engines' own 64 MiB starve data loaders.
  if (shm_bytes == 0) shm_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  words.push_back(fmt::format("--shm-size={}", shm_bytes));
}

void AddFolders(const shim::Launch& launch, const v1::Role& role, Words& words) {
  std::string folder = RestoreRawBytes(role.workdir());
  if (!launch.unpack_folder.empty()) {
    words.push_back(fmt::format("--volume={}:{}:Z", launch.unpack_folder, kSyncedFolder));
    if (!folder.starts_with('/')) {
      folder = fmt::format("{}{}{}", kSyncedFolder, folder.empty() ? "" : "/", folder);
    }
  }
  if (!folder.empty()) words.push_back("--workdir=" + folder);
}

}  // namespace

Result<shim::Launch> PutInContainer(shim::Launch launch, const internal::Start::Role& role,
                                    const ContainerSetting& setting) {
  const Engine& engine = setting.engine;
  BERTH_TRY(CheckExpressible(launch, role.spec(), engine));
  // The shim keeps the output and gives the grace.
  Words words = {"--label=berth.dev/replica=true", "--network=host", "--log-driver=none",
                 "--stop-timeout=0", "--init"};
  if (engine.is_podman) words.push_back("--init-path=" + setting.shim);
  if (launch.input) words.emplace_back("--interactive");
  if (launch.terminal) words.emplace_back("--tty");
  if (!role.spec().command().empty()) words.emplace_back("--entrypoint=");
  AddUser(launch, setting, words);
  AddGpus(setting, launch, words);
  AddMemory(std::exchange(launch.memory_bytes, 0), role.shm_bytes(), words);
  AddFolders(launch, role.spec(), words);
  if (!setting.gang_folder.empty()) {
    words.push_back(fmt::format("--volume={}:{}:Z", setting.gang_folder, shim::kGangFolder));
  }
  words.insert(words.end(), engine.args.begin(), engine.args.end());
  words.insert(words.end(), {"--", role.spec().image()});
  launch.command.insert(launch.command.begin(), words.begin(), words.end());

  launch.engine = engine.program;
  launch.engine_env = EnvironmentForOthers();
  if (launch.switch_user) {
    Replace(launch.engine_env, "DOCKER_CONFIG", setting.no_logins);
    Replace(launch.engine_env, "REGISTRY_AUTH_FILE", setting.no_logins + "/config.json");
  }
  return launch;
}

}  // namespace berth::backends::local
