#pragma once

#include <string>
#include <vector>

#include "cli/verbs.h"

namespace berth::cli {

// The page berth(1), in roff.
Result<std::string> Manual(std::vector<Verb> verbs);

}  // namespace berth::cli
