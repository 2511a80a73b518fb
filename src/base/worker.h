#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/loop.h"

namespace berth {

// A thread for work that would block the loop. Tasks run one at a time, in order, and post their
// outcome back themselves. The destructor waits for those already given.
class Worker {
 public:
  Worker();
  ~Worker();

  void Run(Task task);

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace berth
