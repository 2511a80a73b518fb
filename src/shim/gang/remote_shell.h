#pragma once

// berth-rsh, and ssh as far as the gang's own hosts go. `words` are those of ssh.

#include <span>
#include <string>

#include "shim/gang/briefing.h"
#include "shim/outcome.h"

namespace berth::shim {

// Returns the command's exit code.
Outcome<int> RemoteShell(const Briefing& briefing, std::span<const std::string> words);

// Whether they ask only for a command on one of the gang's hosts, as the job's user.
bool StaysInGang(const Briefing& briefing, std::span<const std::string> words);
[[noreturn]] void BecomeRealSsh(std::span<const std::string> words);

}  // namespace berth::shim
