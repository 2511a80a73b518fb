#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "shim/descriptor.h"

namespace berth::shim {

// What a session reads and writes: the shim's non-blocking ends of a command's pipes or terminal,
// or of a connection. Each is unset if there is none, or once it has ended.
struct Streams {
  Descriptor in;
  Descriptor out;
  Descriptor err;
  // The command's end of its terminal, if it has one. Holding it keeps the terminal alive.
  Descriptor terminal;

  void Resize(uint32_t rows, uint32_t columns) const;
};

// The command's standard input, output and error. An unset input is the shim's own, /dev/null.
using CommandEnds = std::array<Descriptor, 3>;

// On failure, errno says why.
bool OpenPipe(Descriptor& own, Descriptor& other, bool own_reads);
bool OpenPipes(bool input, Streams& streams, CommandEnds& ends);
bool OpenTerminal(bool input, Streams& streams, CommandEnds& ends);

// What is there now, up to 64 KiB. It unsets `stream` at its end.
std::string ReadSome(Descriptor& stream);
// All that was written before the command ended. Whatever it left running may hold the stream and
// write on, so no end is waited for. It unsets `stream`.
std::string ReadRest(Descriptor& stream);

// What a round of poll(2) waits for.
class Interests {
 public:
  // A negative `fd` is passed over.
  void Add(int fd, int16_t events) { watched_.push_back({fd, events}); }
  // Negative for no limit.
  void WakeWithin(int milliseconds);
  // The latest time is no limit.
  void WakeAt(std::chrono::steady_clock::time_point time);
  void Wait();
  bool Ready(int fd) const { return static_cast<size_t>(fd) < ready_.size() && ready_[fd] != 0; }

 private:
  std::vector<pollfd> watched_;
  // By descriptor.
  std::string ready_;
  int milliseconds_ = -1;
};

}  // namespace berth::shim
