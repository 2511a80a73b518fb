#include "backends/kubernetes/in_pod/replay.h"

#include <algorithm>

namespace berth::backends::kubernetes {

std::string WithTerminalLineEnds(std::string_view log) {
  std::string text;
  for (const char c : log) {
    if (c == '\n' && !text.ends_with('\r')) text += '\r';
    text += c;
  }
  return text;
}

size_t Overlap(std::string_view replayed, std::string_view live) {
  for (size_t size = std::min(replayed.size(), live.size()); size > 0; --size) {
    if (live[size - 1] == '\n' && replayed.ends_with(live.substr(0, size))) return size;
  }
  return 0;
}

}  // namespace berth::backends::kubernetes
