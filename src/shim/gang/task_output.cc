#include "shim/gang/task_output.h"

#include <algorithm>
#include <utility>

#include "shim/gang/posix.h"

namespace berth::shim {
namespace {

constexpr size_t kLongestHeldLine = 64 << 10;

}  // namespace

TaskOutput::TaskOutput(uint32_t tasks, bool label, bool unbuffered)
    : sinks_(size_t{tasks} * 2),
      label_width_(label ? Decimal(tasks - 1).size() : 0),
      unbuffered_(unbuffered) {}

Outcome<int> TaskOutput::Open(const std::string& path, bool append) {
  Descriptor& file = files_[path];
  if (file) return file.get();
  Outcome<Descriptor> opened = OpenOutputFile(path, append);
  if (!opened) return Failure(opened.error());
  file = *std::move(opened);
  return file.get();
}

bool TaskOutput::Write(uint32_t task, int stream, std::string_view data) {
  Sink& sink = SinkOf(task, stream);
  if (sink.fd < 0) return true;
  sink.partial += data;
  // A progress bar ends its lines with a carriage return.
  const size_t whole = sink.partial.find_last_of(label_width_ == 0 ? "\r\n" : "\n") + 1;
  const bool all = unbuffered_ || sink.partial.size() - whole > kLongestHeldLine;
  return Emit(task, sink, all ? sink.partial.size() : whole);
}

void TaskOutput::Flush(uint32_t task) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    Sink& sink = SinkOf(task, stream);
    if (label_width_ > 0 && (sink.in_line || !sink.partial.empty())) sink.partial += '\n';
    Emit(task, sink, sink.partial.size());
  }
}

bool TaskOutput::Emit(uint32_t task, Sink& sink, size_t size) const {
  std::string text = sink.partial.substr(0, size);
  sink.partial.erase(0, size);
  if (label_width_ > 0) {
    std::string label = Decimal(task) + ": ";
    label.insert(0, label_width_ + 2 - label.size(), ' ');
    for (const char c : std::exchange(text, "")) {
      if (!std::exchange(sink.in_line, c != '\n')) text += label;
      text += c;
    }
  }
  if (WriteFully(sink.fd, text)) return true;
  sink = {};
  return false;
}

}  // namespace berth::shim
