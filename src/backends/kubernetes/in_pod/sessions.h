#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "backends/kubernetes/in_pod/session.h"

namespace berth::backends::kubernetes {

// Opens the sessions that the controller asks for, and routes its commands to them.
class Sessions {
 public:
  using FindDoorway =
      std::function<Result<std::shared_ptr<Doorway>>(const internal::SessionCommand::Open&)>;

  // The first two must outlive this.
  Sessions(kube::Client& client, kube::Credentials& credentials, control::Backend::EventSink emit,
           FindDoorway find);

  void Execute(const internal::SessionCommand& command);

 private:
  Result<> Open(uint64_t id, const internal::SessionCommand::Open& open);
  void Retire(uint64_t id);

  kube::Client& client_;
  kube::Credentials& credentials_;
  const control::Backend::EventSink emit_;
  const FindDoorway find_;
  std::map<uint64_t, std::unique_ptr<Session>> sessions_;
  std::vector<std::unique_ptr<Session>> retired_;
  Subscription clearing_;
};

}  // namespace berth::backends::kubernetes
