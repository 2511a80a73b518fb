#pragma once

#include <cstdint>

#include "cli/sbatch_job.h"

namespace berth::cli {

// Sets the job's replicas and tasks, and each replica's GPUs, CPUs and memory.
Result<> ReadSbatchSize(const SbatchScript& script, const Invocation& invocation,
                        uint32_t least_nodes, SbatchJob& job);

// "500", "4G" or "4gb", in MiB. Without a unit it is in MiB already.
shim::Outcome<uint64_t> ParseSlurmMegabytes(std::string_view text);

}  // namespace berth::cli
