#pragma once

// What a replica's shim sets up for the job's programs.

#include <sys/types.h>

#include <string>

#include "shim/gang/briefing.h"
#include "shim/outcome.h"

namespace berth::shim {

// Fills the shim's folder with commands, hostfiles and the script, and `briefing` with the
// replica's GPUs and environment. `program` is the shim's path.
Outcome<> Furnish(Briefing& briefing, const std::string& program);

// Starts the role's command, or the script with its output files.
Outcome<pid_t> StartCommand(const Briefing& briefing);

// Of the script, as an absolute path. Empty if `pattern` is.
std::string BatchFile(const Briefing& briefing, const std::string& pattern);

}  // namespace berth::shim
