#include "cli/sbatch_size.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace berth::cli {
namespace {

// Far beyond any node, and small enough for two of them to be multiplied.
constexpr uint64_t kLargestAmount = UINT32_MAX;

uint64_t PartsUp(uint64_t total, uint64_t parts) { return (total + parts - 1) / parts; }

// What the script states. Each is 0 where it does not.
struct Stated {
  uint32_t nodes = 0;
  uint32_t tasks = 0;
  uint32_t tasks_per_node = 0;
  uint32_t tasks_per_gpu = 0;
  uint32_t cpus_per_task = 0;
  uint32_t cpus_per_gpu = 0;
  uint32_t least_cpus = 0;
  shim::GpuCount gres;
  shim::GpuCount gpus;
  shim::GpuCount gpus_per_node;
  shim::GpuCount gpus_per_task;
  uint64_t memory = 0;
  uint64_t memory_per_cpu = 0;
  uint64_t memory_per_gpu = 0;
};

template <typename T>
Result<> ReadStated(const SbatchScript& script, std::string_view name,
                    shim::Outcome<T> (*parse)(std::string_view), T& value) {
  const Directive* directive = script.Last(name);
  if (directive == nullptr) return {};
  shim::Outcome<T> parsed = parse(directive->value);
  if (!parsed) return Invalid("{}{}", script.Where(*directive), Printable(parsed.error()));
  value = *std::move(parsed);
  return {};
}

Result<Stated> ReadAllStated(const SbatchScript& script, const Invocation& invocation) {
  Stated stated;
  if (invocation.Has("replicas")) {
    // A bad one is reported as the flag's.
    stated.nodes = shim::ParsePositive(Trim(invocation.All("replicas").back())).value_or(1);
  } else {
    BERTH_TRY(ReadStated(script, "nodes", shim::ParseNodeCount, stated.nodes));
  }
  BERTH_TRY(ReadStated(script, "ntasks", shim::ParsePositive, stated.tasks));
  BERTH_TRY(ReadStated(script, "ntasks-per-node", shim::ParsePositive, stated.tasks_per_node));
  BERTH_TRY(ReadStated(script, "ntasks-per-gpu", shim::ParsePositive, stated.tasks_per_gpu));
  BERTH_TRY(ReadStated(script, "cpus-per-task", shim::ParsePositive, stated.cpus_per_task));
  BERTH_TRY(ReadStated(script, "cpus-per-gpu", shim::ParsePositive, stated.cpus_per_gpu));
  BERTH_TRY(ReadStated(script, "mincpus", shim::ParsePositive, stated.least_cpus));
  BERTH_TRY(ReadStated(script, "gpus-per-task", shim::ParseGpuCount, stated.gpus_per_task));
  if (invocation.Has("gpus")) {
    stated.gres.count = ParseNumber<uint16_t>(invocation.Get("gpus")).value_or(1);
  } else {
    BERTH_TRY(ReadStated(script, "gres", shim::ParseGres, stated.gres));
    BERTH_TRY(ReadStated(script, "gpus", shim::ParseGpuCount, stated.gpus));
    BERTH_TRY(ReadStated(script, "gpus-per-node", shim::ParseGpuCount, stated.gpus_per_node));
  }
  if (invocation.Has("memory")) return stated;
  BERTH_TRY(ReadStated(script, "mem", ParseSlurmMegabytes, stated.memory));
  BERTH_TRY(ReadStated(script, "mem-per-cpu", ParseSlurmMegabytes, stated.memory_per_cpu));
  BERTH_TRY(ReadStated(script, "mem-per-gpu", ParseSlurmMegabytes, stated.memory_per_gpu));
  return stated;
}

// Where the script leaves it open, as few as share its tasks and GPUs evenly.
uint32_t ChooseNodes(const Stated& stated, uint32_t least, SbatchJob& job) {
  const uint32_t gpus_per_node = std::max(stated.gres.count, stated.gpus_per_node.count);
  if (stated.nodes != 0) return stated.nodes;
  if (stated.tasks != 0 && stated.tasks_per_node != 0) {
    return PartsUp(stated.tasks, stated.tasks_per_node);
  }
  if (stated.gpus.count != 0 && gpus_per_node != 0)
    return PartsUp(stated.gpus.count, gpus_per_node);
  const uint32_t most = std::gcd(stated.tasks, stated.gpus.count);
  uint32_t nodes = least;
  while (nodes < most && most % nodes != 0) ++nodes;
  job.may_spread = nodes < most;
  return nodes;
}

void SetTasks(const SbatchScript& script, Stated& stated, SbatchJob& job) {
  const uint64_t nodes = job.spec.replicas();
  if (stated.tasks == 0 && stated.tasks_per_node == 0) {
    const uint64_t gpus = std::max<uint64_t>(
        stated.gpus.count, nodes * std::max(stated.gres.count, stated.gpus_per_node.count));
    stated.tasks = std::min(gpus * stated.tasks_per_gpu, kLargestAmount);
    if (stated.gpus_per_task.count != 0 && stated.gpus.count != 0) {
      stated.tasks = stated.gpus.count / stated.gpus_per_task.count;
    }
  }
  if (stated.tasks != 0 && PartsUp(stated.tasks, nodes) > stated.tasks_per_node &&
      stated.tasks_per_node != 0) {
    job.warnings.push_back(script.Where(*script.Last("ntasks-per-node")) +
                           "as in Slurm, it gives way to --ntasks and the number of nodes");
    stated.tasks_per_node = 0;
  }
  v1::Slurm& slurm = *job.spec.mutable_slurm();
  if (stated.tasks != 0) slurm.set_tasks(stated.tasks);
  if (stated.tasks_per_node != 0) slurm.set_tasks_per_node(stated.tasks_per_node);
  if (stated.cpus_per_task != 0) slurm.set_cpus_per_task(stated.cpus_per_task);
}

uint64_t SetGpus(const SbatchScript& script, const Invocation& invocation, const Stated& stated,
                 uint64_t tasks, SbatchJob& job) {
  const uint64_t nodes = job.spec.replicas();
  uint64_t gpus = std::max<uint64_t>(
      {stated.gres.count, stated.gpus_per_node.count, PartsUp(stated.gpus.count, nodes)});
  if (stated.gpus.count % nodes != 0) {
    job.warnings.push_back(fmt::format("{}every node gets the same, and so {}",
                                       script.Where(*script.Last("gpus")), gpus));
  }
  if (gpus == 0 && stated.tasks_per_gpu != 0) gpus = PartsUp(tasks, stated.tasks_per_gpu);
  const uint64_t of_tasks = tasks * stated.gpus_per_task.count;
  gpus = invocation.Has("gpus") ? stated.gres.count : std::max(gpus, of_tasks);
  if (of_tasks != 0 && of_tasks <= gpus) {
    job.spec.mutable_slurm()->set_gpus_per_task(stated.gpus_per_task.count);
  }
  if (gpus == 0) return 0;
  job.spec.set_gpus(std::to_string(gpus));
  for (const auto* each :
       {&stated.gres, &stated.gpus, &stated.gpus_per_node, &stated.gpus_per_task}) {
    if (!each->type.empty() && job.spec.gpu_type().empty()) {
      job.spec.add_gpu_type(EscapeRawBytes(each->type));
    }
  }
  return std::min(gpus, kLargestAmount);
}

void AddSizeVariables(const SbatchScript& script, const Stated& stated, uint64_t gpus,
                      v1::JobSpec& spec) {
  const auto state = [&spec](const char* name, uint64_t number) {
    if (number != 0) (*spec.mutable_env())[name] = std::to_string(number);
  };
  state("SLURM_GPUS", script.Last("gpus") != nullptr ? gpus * spec.replicas() : 0);
  state("SLURM_GPUS_PER_NODE", script.Last("gpus-per-node") != nullptr ? gpus : 0);
  state("SLURM_NTASKS_PER_GPU", stated.tasks_per_gpu);
  state("SLURM_CPUS_PER_GPU", stated.cpus_per_gpu);
  state("SLURM_MEM_PER_CPU", stated.memory_per_cpu);
  state("SLURM_MEM_PER_GPU", stated.memory_per_gpu);
}

}  // namespace

shim::Outcome<uint64_t> ParseSlurmMegabytes(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto number = ParseNumber<uint32_t>(text.substr(0, digits));
  std::string unit = digits == text.size() ? "M" : ToUpper(text.substr(digits));
  if (unit.substr(1) == "B" || unit.substr(1) == "IB") unit.resize(1);
  const size_t power =
      unit.size() == 1 ? std::string_view("KMGT").find(unit[0]) : std::string::npos;
  if (!number || power == std::string::npos) {
    return shim::Failure(shim::Quoted(text) + " is not an amount of memory: write 4000 or 16G");
  }
  return std::min(PartsUp(uint64_t{*number} << (10 * power), 1024), kLargestAmount);
}

Result<> ReadSbatchSize(const SbatchScript& script, const Invocation& invocation,
                        uint32_t least_nodes, SbatchJob& job) {
  BERTH_ASSIGN(Stated stated, ReadAllStated(script, invocation));
  v1::JobSpec& spec = job.spec;
  spec.set_replicas(ChooseNodes(stated, least_nodes, job));
  if (stated.tasks != 0 && stated.tasks < spec.replicas() && !invocation.Has("replicas")) {
    job.warnings.push_back(fmt::format("{}as in Slurm, the job gets no more nodes than tasks: {}",
                                       script.Where(*script.Last("ntasks")), stated.tasks));
    spec.set_replicas(stated.tasks);
  }
  SetTasks(script, stated, job);
  const uint64_t tasks = stated.tasks != 0 ? PartsUp(stated.tasks, spec.replicas())
                                           : std::max(stated.tasks_per_node, 1U);
  const uint64_t gpus = SetGpus(script, invocation, stated, tasks, job);

  const uint64_t running = script.Last("overcommit") != nullptr ? 1 : tasks;
  const uint64_t cpus =
      std::min(std::max({running * std::max(stated.cpus_per_task, 1U), gpus * stated.cpus_per_gpu,
                         uint64_t{stated.least_cpus}}),
               kLargestAmount);
  // With GPUs and no word of CPUs, a share of the node is likelier to be meant than one a task.
  const bool states_cpus = stated.cpus_per_task + stated.cpus_per_gpu + stated.least_cpus != 0;
  if (states_cpus || (cpus > 1 && cpus > gpus)) spec.set_cpu(std::to_string(cpus));
  const uint64_t megabytes =
      std::max({stated.memory, cpus * stated.memory_per_cpu, gpus * stated.memory_per_gpu});
  if (megabytes != 0) {
    spec.set_memory(megabytes % 1024 == 0 ? fmt::format("{}Gi", megabytes / 1024)
                                          : fmt::format("{}Mi", megabytes));
  }
  AddSizeVariables(script, stated, gpus, spec);
  return {};
}

}  // namespace berth::cli
