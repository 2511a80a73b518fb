#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shim/descriptor.h"
#include "shim/outcome.h"

namespace berth::shim {

// Writes what a step's tasks print, in whole lines, so that those of two tasks never mix.
class TaskOutput {
 public:
  TaskOutput(uint32_t tasks, bool label, bool unbuffered);

  // `stream` is STDOUT_FILENO or STDERR_FILENO. What has no route is dropped.
  void Route(uint32_t task, int stream, int fd) { SinkOf(task, stream).fd = fd; }
  // Opens each path only once.
  Outcome<int> Open(const std::string& path, bool append);

  // False if it could not be written, when errno says why.
  bool Write(uint32_t task, int stream, std::string_view data);
  // Also writes the lines that have no end.
  void Flush(uint32_t task);

 private:
  struct Sink {
    int fd = -1;
    std::string partial;
    bool in_line = false;
  };

  Sink& SinkOf(uint32_t task, int stream) { return sinks_[size_t{task} * 2 + stream - 1]; }
  bool Emit(uint32_t task, Sink& sink, size_t size) const;

  std::vector<Sink> sinks_;
  // 0 without labels.
  size_t label_width_;
  bool unbuffered_;
  std::map<std::string, Descriptor> files_;
};

}  // namespace berth::shim
