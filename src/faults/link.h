#pragma once

#include <array>
#include <deque>
#include <memory>
#include <string>

#include "backends/remote/channel.h"
#include "faults/stage.h"

namespace berth::faults {

// The network between one agent and the server.
struct Route {
  Duration latency{};
  // What is sent before this is held up until then, as TCP would send it again.
  Duration blocked_until{};
};

// One connection. What arrives, arrives in order.
class Link : public std::enable_shared_from_this<Link> {
 public:
  static constexpr size_t kAgentEnd = 0;
  static constexpr size_t kServerEnd = 1;

  Link(Stage& stage, std::shared_ptr<const Route> route)
      : stage_(stage), route_(std::move(route)) {}

  std::unique_ptr<remote::Pipe> Plug(size_t end, Process& process);
  // Runs `task` when something that is sent to that end now would arrive, if it does.
  void Carry(size_t end, Task task);
  // Nothing more reaches that end, not even word that the connection is over.
  void Silence(size_t end) { ends_.at(end).deaf = true; }
  // What is on its way there is lost, and that end alone hears that the connection is over.
  void Reset(size_t end);

 private:
  class Socket;

  struct End {
    // Null unless it is plugged.
    Process* process = nullptr;
    std::deque<Result<std::string>> inbox;
    Callback<std::string> reader;
    Duration last_arrival{};
    bool deaf = false;
  };

  void Send(size_t to, Result<std::string> frame);
  void Deliver(size_t end);

  Stage& stage_;
  // Shared, since the server's end may outlive the agent.
  std::shared_ptr<const Route> route_;
  std::array<End, 2> ends_;
};

}  // namespace berth::faults
