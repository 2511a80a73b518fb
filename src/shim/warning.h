#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace berth::shim {

// The name of the shim's processes in a Slurm job. They pass a warning on by Slurm's rules, and so
// are the only ones to be told of it: by SIGRTMIN, with the signal as its value.
inline constexpr const char* kWarningRelay = "berth-slurm";

// Sends `signal` to those of `processes` that catch it, or keep it blocked to wait for it. Others,
// such as a shell or a launcher around the trainer, would only die of it. Returns how many got it.
int Warn(const std::vector<pid_t>& processes, int signal);
// Says that nobody got it.
std::string UnheardWarning(int signal);

}  // namespace berth::shim
