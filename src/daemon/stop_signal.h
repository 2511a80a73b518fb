#pragma once

#include "base/files.h"
#include "base/time.h"

namespace berth::daemon {

// SIGTERM and SIGINT, kept pending and never taken. A request to stop is thus not lost between
// standing by and leading, nor when a fuse replaces the process.
class StopSignal {
 public:
  // Call it before any thread is made.
  static Result<StopSignal> Block();
  static void Raise();

  // It can be read from the first signal on, but must not be.
  int fd() const { return fd_.get(); }
  // Whether one has come, or does within `patience`.
  bool Await(Duration patience) const;

 private:
  explicit StopSignal(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace berth::daemon
