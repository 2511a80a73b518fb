#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "faults/checkers.h"
#include "faults/tally.h"

namespace berth::faults {

struct Report {
  Tally tally;
  std::vector<Violation> violations;
};

// Runs the world of one seed to its end, and checks its history. `trace` gets a line for each thing
// that happens, if it is not null. The process's log goes there meanwhile, so no other thread may
// be logging.
Report RunWorld(uint64_t seed, const std::function<void(std::string_view)>& trace = nullptr);

}  // namespace berth::faults
