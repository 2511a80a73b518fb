#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/loop.h"
#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::daemon {

// Keeps the config file in force. It looks at the file on a timer, since no notification covers
// swapped symbolic links, network file systems and folders that do not exist yet.
class ConfigWatcher {
 public:
  using Apply = std::function<Result<>(const v1::Config&)>;

  static constexpr Duration kInterval = std::chrono::milliseconds(250);

  // A missing file that is not `required` is an empty config.
  ConfigWatcher(Loop& loop, std::string path, bool required)
      : loop_(loop), path_(std::move(path)), required_(required) {}

  // The file as it is now. Changes are counted from here.
  Result<v1::Config> Read();
  // In place of Read: has Watch take the file as it is now for a change.
  void ForgetFile() { version_read_ = "unread"; }
  // Gives each later valid version to `apply`, and again for as long as that refuses it.
  void Watch(Apply apply);

  // Why the file as it now stands is not in force. Empty if it is.
  const std::string& problem() const { return problem_; }

 private:
  void Poll();
  void Reload();
  void Report(const std::string& problem);

  Loop& loop_;
  std::string path_;
  bool required_;
  Apply apply_;
  std::string version_read_;
  std::string version_seen_;
  std::optional<v1::Config> unapplied_;
  std::string problem_;
  Subscription timer_;
};

}  // namespace berth::daemon
