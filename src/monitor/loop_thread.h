#pragma once

#include <thread>

#include "net/event_loop.h"

namespace berth::monitor {

// An event loop apart from the one that schedules.
class LoopThread {
 public:
  LoopThread() = default;
  LoopThread(const LoopThread&) = delete;
  LoopThread& operator=(const LoopThread&) = delete;
  ~LoopThread() { Stop(); }

  // While the thread runs, others may only Post to it.
  net::EventLoop& loop() { return loop_; }

  void Start() {
    thread_ = std::thread([this] { loop_.Run(); });
  }
  // Waits for the thread. Call it before destroying what the loop's tasks use.
  void Stop() {
    if (!thread_.joinable()) return;
    loop_.Post([this] { loop_.Stop(); });
    thread_.join();
  }

 private:
  net::EventLoop loop_;
  std::thread thread_;
};

}  // namespace berth::monitor
