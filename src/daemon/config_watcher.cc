#include "daemon/config_watcher.h"

#include <sys/stat.h>

#include <utility>

#include "base/log.h"
#include "control/service.h"

namespace berth::daemon {
namespace {

// Differs whenever the content may. Empty if there is no file.
std::string VersionOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    // A link to nothing is a mistake, and not a missing file.
    return lstat(path.c_str(), &status) != 0 && errno == ENOENT ? "" : "unreadable";
  }
  return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace

Result<v1::Config> ConfigWatcher::Read() {
  version_read_ = version_seen_ = VersionOf(path_);
  if (version_read_.empty() && !required_) return v1::Config();
  return control::ReadConfig(path_);
}

void ConfigWatcher::Watch(Apply apply) {
  apply_ = std::move(apply);
  Poll();
}

void ConfigWatcher::Poll() {
  timer_ = loop_.After(kInterval, [this] { Poll(); });
  // A file that is still being written may well be valid, so it must look the same twice.
  const std::string version = VersionOf(path_);
  if (std::exchange(version_seen_, version) != version) return;
  if (version != version_read_) Reload();
  if (!unapplied_) return;
  if (const Result<> applied = apply_(*unapplied_); !applied) {
    return Report(fmt::format("{}: {}", path_, applied.error().message));
  }
  unapplied_.reset();
  problem_.clear();
  LogInfo("reloaded {}", path_);
}

void ConfigWatcher::Reload() {
  unapplied_.reset();
  Result<v1::Config> config = Read();
  if (config) {
    unapplied_ = *std::move(config);
    return;
  }
  Report(config.error().message);
  // Such as a shortage of descriptors, which passes without a change to the file.
  if (config.error().code == ErrorCode::kUnavailable) ForgetFile();
}

void ConfigWatcher::Report(const std::string& problem) {
  if (std::exchange(problem_, problem) == problem) return;
  LogError("the new config is refused, and the old one stays in force: {}", problem);
}

}  // namespace berth::daemon
