#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kube/websocket.h"

namespace berth::kube {

struct ContainerName {
  std::string name_space;
  std::string pod;
  std::string container;
};

// A command in a running container, by exec, or the container's own, by attach. Callbacks never run
// from inside a call to it, and may destroy it. Destroying it does not end the command.
class RemoteCommand {
 public:
  struct Options {
    ContainerName where;
    // Empty: attach.
    std::vector<std::string> command;
    bool input = false;
    bool output = true;
    bool terminal = false;
    Task on_open;
    // With a terminal nothing is an error.
    std::function<void(std::string_view data, bool is_error)> on_output;
    // The last call, with the exit code. An attach always gives 0.
    Callback<int> on_end;
  };

  RemoteCommand(Credentials& credentials, Options options);

  // These may be called before it is open.
  void Write(std::string_view data, Task sent);
  void Resize(uint32_t rows, uint32_t columns);
  void SetPaused(bool paused) { socket_->SetPaused(paused); }

  // Only once it is open. False with a terminal, and before Kubernetes 1.30.
  [[nodiscard]] bool EndInput();
  // Whether the exit code is also 0 if the API server loses its connection to the node. The one
  // protocol that can end input has that fault.
  bool may_feign_success() const { return can_end_input_; }

 private:
  void OnMessage(std::string_view message);

  const Options options_;
  bool can_end_input_ = false;
  std::string status_;
  std::shared_ptr<WebSocket> socket_;
};

// The exit code that the Status of an exec gives, or why the command did not run.
Result<int> ReadExitStatus(std::string_view status);

// The cause in a container runtime's complaint that a program cannot be run. Else empty.
std::string_view ProgramProblem(std::string_view message);

}  // namespace berth::kube
