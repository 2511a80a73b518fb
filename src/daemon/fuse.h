#pragma once

// How a leader stops acting in time, whatever it is doing and even if it is not running.

#include <atomic>
#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"

namespace berth::daemon {

// A kernel timer that replaces this process by a fresh one, as a crash and a restart would.
//
// Its signal goes to the thread that made it, which must be the one that runs the loop. Past the
// deadline that thread runs nothing of the server's, also when it wakes from SIGSTOP or a suspend.
// So no request, answer or command needs a check of its own, after which a pause could still fall.
// There may be one at a time.
class Fuse {
 public:
  struct Successor {
    // For this very program, even if its file has been replaced.
    std::vector<std::string> argv;
    std::vector<std::string> env;
  };

  static Result<std::unique_ptr<Fuse>> Light(Successor successor, Duration deadline);
  Fuse(const Fuse&) = delete;
  Fuse& operator=(const Fuse&) = delete;
  ~Fuse();

  // Deadlines are as SinceBoot counts. These two are for one other thread at a time.
  // One that has passed stays so.
  void Extend(Duration deadline);
  void Blow();

 private:
  explicit Fuse(Successor successor);

  static void OnSignal(int number);
  void Set(Duration deadline);

  Successor successor_;
  std::vector<char*> argv_;
  std::vector<char*> env_;
  timer_t timer_{};
  bool has_timer_ = false;
  std::atomic<Duration> deadline_{};
};

// Whether a fuse made this process. If so it ends the commands that the one before it had running,
// and collects them and the replicas' supervisors as they exit. Call it once, before any thread.
bool SucceedsBlownFuse();

}  // namespace berth::daemon
