#pragma once

// The commands that a job finds on its PATH. Each is a link to berth-shim.

#include <optional>
#include <span>
#include <string>

#include "shim/words.h"

namespace berth::shim {

Words GangCommands(bool slurm);

// The exit code, or nothing if `program` and `words` are neither such a command nor `gang`.
std::optional<int> RunGangCommand(const std::string& program, std::span<const std::string> words);

}  // namespace berth::shim
