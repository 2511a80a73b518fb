#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "faults/history.h"

namespace berth::faults {

struct Violation {
  std::string_view checker;
  std::string message;
};

// Each checker's first finding.
std::vector<Violation> Check(const History& history);

}  // namespace berth::faults
