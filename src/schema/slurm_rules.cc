#include "schema/slurm_rules.h"

#include <algorithm>
#include <utility>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::schema {
namespace {

// It travels in a Secret, which holds 1 MiB.
constexpr size_t kLongestScript = 512 * 1024;
constexpr uint64_t kMostTasks = 1'000'000;
constexpr size_t kLongestFilePattern = 4096;

Result<> CheckScript(std::string_view script) {
  const std::string_view first_line = script.substr(0, script.find('\n'));
  if (!first_line.starts_with("#!") || Trim(first_line.substr(2)).empty()) {
    return Invalid("its first line must name an interpreter, as in #!/bin/bash");
  }
  if (script.size() > kLongestScript) return Invalid("it is over 512Ki: move its data to a file");
  if (script.contains('\0')) return Invalid("it has a NUL byte, and so is no script");
  return {};
}

Result<> CheckFilePattern(std::string_view pattern) {
  if (!pattern.contains('\0') && pattern.size() <= kLongestFilePattern) return {};
  return Invalid("this cannot name a file");
}

Result<> CheckTasks(const v1::Slurm& slurm, uint64_t nodes, int64_t gpu_milli) {
  if (slurm.has_tasks() && slurm.tasks() < nodes) {
    return Refuse("tasks", "each of the {} nodes needs a task: give more, or fewer nodes", nodes);
  }
  const uint64_t each = slurm.has_tasks() ? (slurm.tasks() + nodes - 1) / nodes
                                          : std::max(slurm.tasks_per_node(), 1U);
  if (slurm.has_tasks_per_node() && slurm.tasks_per_node() < each) {
    return Refuse("tasksPerNode", "with {}, this must be at least {}",
                  Count(static_cast<int64_t>(nodes), "node"), each);
  }
  if (each * nodes > kMostTasks) return Refuse("tasks", "a job has at most {}", kMostTasks);
  if (each * slurm.cpus_per_task() > kMostTasks) {
    return Refuse("cpusPerTask", "no node has that many CPUs");
  }
  if (std::cmp_greater(each * slurm.gpus_per_task(), (gpu_milli + kMilli - 1) / kMilli)) {
    return Refuse("gpusPerTask", "a node's tasks need {}: raise gpus to that",
                  Count(static_cast<int64_t>(each * slurm.gpus_per_task()), "GPU"));
  }
  return {};
}

Result<> CheckBatch(const v1::JobSpec& spec, const RoleAmounts& amounts) {
  const v1::Slurm& slurm = spec.slurm();
  if (spec.roles_size() > 1) return Invalid("an sbatch job has one role");
  if (spec.roles(0).command().empty()) return Invalid("give the script's name as command");
  BERTH_TRY(InField("script", CheckScript(slurm.script())));
  BERTH_TRY(InField("output", CheckFilePattern(slurm.output())));
  BERTH_TRY(InField("error", CheckFilePattern(slurm.error())));
  return CheckTasks(slurm, spec.roles(0).replicas(), amounts.gpu_milli);
}

}  // namespace

Result<> CheckSlurm(v1::JobSpec& spec, std::span<const RoleAmounts> amounts) {
  if (!spec.has_slurm()) return {};
  Result<> checked = InField("slurm", CheckBatch(spec, amounts[0]));
  if (!checked) checked.error().code = ErrorCode::kInvalid;
  spec.mutable_roles(0)->set_mpi(true);
  return checked;
}

}  // namespace berth::schema
