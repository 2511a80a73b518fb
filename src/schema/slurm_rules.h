#pragma once

// What makes an sbatch job, or a role with `mpi`, well formed.

#include <span>

#include "base/result.h"
#include "schema/job_rules.h"

namespace berth::schema {

// With this, replica 0 of an sbatch job asks to be requeued. Its script cannot exit with it.
inline constexpr int kExitRequeue = 199;

// Every role of `spec` is under `roles`. That of an sbatch job gets `mpi`.
Result<> CheckSlurm(v1::JobSpec& spec, std::span<const RoleAmounts> amounts);

}  // namespace berth::schema
