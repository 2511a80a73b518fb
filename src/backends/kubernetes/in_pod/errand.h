#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/kubernetes/in_pod/turnstile.h"
#include "backends/upload_cache.h"
#include "base/files.h"
#include "kube/remote_command.h"

namespace berth::backends::kubernetes {

// One run of berth-shim in a container.
class Errand {
 public:
  struct Options {
    kube::ContainerName where;
    std::vector<std::string> arguments;
    // For its standard input. May be null.
    UploadCache::Archive input;
    // Before it queues for its turn.
    Duration delay{};
    // The shim's own complaint is kRefused, and the API server's lasting one kDenied. It may
    // destroy the errand.
    Callback<> done;
  };

  Errand(kube::Credentials& credentials, Turnstile& turns, Options options);

 private:
  void Run();
  void Feed();
  void ExpectProgress();
  void OnEnd(const Result<int>& exit_code);
  void Finish(Result<> outcome);

  kube::Credentials& credentials_;
  Options options_;
  Subscription timer_;
  Subscription turn_;
  Fd input_;
  std::string complaint_;
  std::optional<kube::RemoteCommand> command_;
};

}  // namespace berth::backends::kubernetes
