#pragma once

// `berth-shim gang` is the first process of each replica of a role whose command runs on replica 0
// alone. It is already the job's own, with its user, limits and GPUs, and so is all that it starts.

#include <span>
#include <string>

namespace berth::shim {

// `words` are the card's path, the folder, the rank and the role's command. Returns the exit code.
int RunMember(const std::string& program, std::span<const std::string> words);

}  // namespace berth::shim
