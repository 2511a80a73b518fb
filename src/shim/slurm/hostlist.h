#pragma once

// Slurm's short form for lists of names, as in "gpu[01-03,7],login".

#include <span>
#include <string>
#include <string_view>

#include "shim/outcome.h"
#include "shim/words.h"

namespace berth::shim {

// Both keep the order.
Outcome<Words> ExpandHostlist(std::string_view list);
std::string FoldHostlist(std::span<const std::string> names);

}  // namespace berth::shim
