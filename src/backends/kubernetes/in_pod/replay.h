#pragma once

#include <string>
#include <string_view>

namespace berth::backends::kubernetes {

// A terminal's output as its container's log has it, with the line ends that the terminal gave.
std::string WithTerminalLineEnds(std::string_view log);

// How much of the start of `live` is also the end of `replayed`, in whole lines.
size_t Overlap(std::string_view replayed, std::string_view live);

}  // namespace berth::backends::kubernetes
