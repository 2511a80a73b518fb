#pragma once

// The commands that a job finds on its PATH. Each is a link to berth-shim.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace berth::shim {

inline constexpr std::string_view kLauncherCommand = "berth-rsh";
// Most only say what to use instead. Slurm's own, if the machine has them, would take Berth's job
// numbers for those of other jobs.
inline constexpr std::string_view kSlurmCommands =
    "berth-rsh srun scontrol scancel sbatch salloc squeue sinfo sacct sstat sbcast sattach";

// The exit code, or nothing if `program` and `words` are neither such a command nor `gang`.
std::optional<int> RunGangCommand(const std::string& program, std::span<const std::string> words);

}  // namespace berth::shim
