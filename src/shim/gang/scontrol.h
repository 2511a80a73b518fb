#pragma once

// What a script can ask of its own job. Each returns the exit code.

#include <span>
#include <string>

#include "shim/gang/briefing.h"
#include "shim/outcome.h"

namespace berth::shim {

Outcome<int> Scontrol(const Briefing& briefing, std::span<const std::string> words);
Outcome<int> Squeue(const Briefing& briefing, std::span<const std::string> words);
Outcome<int> Scancel(const Briefing& briefing, std::span<const std::string> words);

}  // namespace berth::shim
