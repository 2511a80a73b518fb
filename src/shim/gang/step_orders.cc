#include "shim/gang/step_orders.h"

#include <sys/stat.h>

#include <algorithm>

#include "shim/gang/posix.h"
#include "shim/slurm/hostlist.h"

namespace berth::shim {
namespace {

// Without ALL, tasks get what their replica started with, and Slurm's own variables.
Words ExportedChanges(const Briefing& briefing, const StepPlan& plan, const Variables& env) {
  Words changes = env.ChangesFrom(briefing.env);
  const Words exports = Pieces(plan.exports, ",");
  if (std::ranges::count(exports, "ALL") + std::ranges::count(exports, "all") == 0) {
    std::erase_if(changes, [](const std::string& each) { return !each.starts_with("SLURM_"); });
  }
  for (const std::string& entry : exports) {
    if (entry.contains('=')) changes.push_back(entry);
    if (const auto value = env.Find(entry)) changes.push_back(Cat({entry, "=", *value}));
  }
  return changes;
}

Variables StepVariables(const Briefing& briefing, const StepPlan& plan, const Grant& grant) {
  Words nodes;
  Numbers counts;
  for (const Seat& seat : grant.seats) {
    nodes.push_back(briefing.names[seat.rank]);
    counts.push_back(seat.tasks);
  }
  Variables env;
  for (const char* name : {"SLURM_STEP_ID", "SLURM_STEPID"}) env.Set(name, grant.step);
  env.Set("SLURM_STEP_NODELIST", FoldHostlist(nodes));
  env.Set("SLURM_STEP_NUM_NODES", nodes.size());
  env.Set("SLURM_STEP_NUM_TASKS", plan.wish.tasks);
  env.Set("SLURM_STEP_TASKS_PER_NODE", FoldCounts(counts));
  env.Set("SLURM_LAUNCH_NODE_IPADDR", briefing.card.hosts[briefing.rank]);
  env.Set("SLURM_SRUN_COMM_HOST", briefing.card.hosts[briefing.rank]);
  if (!plan.preserve_env) {
    for (const char* name : {"SLURM_NTASKS", "SLURM_NPROCS"}) env.Set(name, plan.wish.tasks);
    env.Set("SLURM_NNODES", nodes.size());
    env.Set("SLURM_TASKS_PER_NODE", FoldCounts(counts));
  }
  if (plan.cpus_per_task != 0) env.Set("SLURM_CPUS_PER_TASK", plan.cpus_per_task);
  if (plan.tasks_per_node != 0) env.Set("SLURM_NTASKS_PER_NODE", plan.tasks_per_node);
  if (plan.pmi) env.Set("PMI_SIZE", plan.wish.tasks);
  return env;
}

Variables SeatVariables(Variables env, const StepPlan& plan, const StepOrder& order, size_t node,
                        const Numbers& tasks) {
  Words ids;
  for (const uint32_t task : tasks) ids.push_back(Decimal(task));
  env.Set("SLURM_NODEID", node);
  env.Set("SLURM_GTIDS", Joined(ids, ","));
  if (!order.gpus.empty()) env.Set("SLURM_GPUS_ON_NODE", order.gpus.size());
  if (plan.cpus_per_task != 0) env.Set("SLURM_CPUS_ON_NODE", plan.cpus_per_task * tasks.size());
  return env;
}

}  // namespace

std::vector<StepOrder> WriteOrders(const Briefing& briefing, const StepPlan& plan,
                                   const Grant& grant, const Variables& env,
                                   const std::string& folder) {
  StepOrder common{
      .command = plan.command,
      .changes = ExportedChanges(briefing, plan, env),
      .folder = plan.folder.starts_with('/') ? plan.folder : Cat({folder, "/", plan.folder}),
      .gang_folder = briefing.folder,
      .start_folder = briefing.start_folder,
      .umask = umask(0),
      .limits = OwnLimits(),
      .pmi = plan.pmi,
      .leaves_daemons = plan.leaves_daemons};
  umask(common.umask);
  // These may be an outer step's.
  for (const char* name : {"PMI_FD", "PMI_RANK", "PMI_SIZE"}) common.changes.emplace_back(name);
  const Variables step = StepVariables(briefing, plan, grant);
  const std::vector<Numbers> tasks = DealTasks(grant, plan.cyclic);
  const std::optional<uint32_t> reader = ParseCount(plan.input);

  std::vector<StepOrder> orders(grant.seats.size(), common);
  for (size_t node = 0; node < orders.size(); ++node) {
    StepOrder& order = orders[node];
    const Seat& seat = grant.seats[node];
    order.gpus = plan.GpusOn(seat, briefing.card.gpus);
    const Variables variables = SeatVariables(step, plan, order, node, tasks[node]);
    for (const std::string& entry : variables.entries()) {
      if (plan.wish.numbered) order.changes.push_back(entry);
    }
    for (uint32_t local = 0; local < seat.tasks; ++local) {
      TaskOrder& task = order.tasks.emplace_back();
      task.id = tasks[node][local];
      task.gpus = plan.GpusOf(local, order.gpus);
      task.reads_input = plan.input != "none" && reader.value_or(task.id) == task.id;
      if (!plan.wish.numbered) continue;
      task.changes = {"SLURM_PROCID=" + Decimal(task.id), "SLURM_LOCALID=" + Decimal(local)};
      if (plan.pmi) task.changes.push_back("PMI_RANK=" + Decimal(task.id));
    }
  }
  return orders;
}

}  // namespace berth::shim
