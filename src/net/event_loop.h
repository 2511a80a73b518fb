#pragma once

#include <memory>
#include <vector>

#include "base/loop.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio names it
}

namespace berth::net {

// The real loop: the wall clock, timers, file descriptors and signals. It keeps Asio's headers
// out of the code that only needs those.
class EventLoop final : public Loop {
 public:
  enum class Ready { kToRead, kToWrite };

  EventLoop();
  ~EventLoop() override;

  Time Now() const override { return WallClock(); }
  void Post(Task task) override;
  Subscription After(Duration delay, Task task) override;

  // Runs `task` whenever `fd` is ready, again and again for as long as it is. The watch holds a
  // duplicate of `fd`, so drop it when you close yours.
  [[nodiscard]] Subscription Watch(int fd, Ready ready, Task task);
  [[nodiscard]] Subscription OnSignals(const std::vector<int>& signals, Task task);

  // Returns after Stop. It can be run again.
  void Run();
  // Thread-safe.
  void Stop();

  boost::asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

}  // namespace berth::net
