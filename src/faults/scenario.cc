#include "faults/scenario.h"

#include <algorithm>

namespace berth::faults {
namespace {

// Nodes that one gang may span.
struct Island {
  int nodes = 0;
  bool shares_gpus = false;
  const char* pool = "default";
};

Island DrawIsland(core::Dice& dice, const Layout& layout) {
  std::vector<Island> islands = {{layout.own_machine ? 1 : layout.own_cluster, layout.own_machine},
                                 {layout.machines, true, kMachinePool},
                                 {layout.agent_cluster, false, kClusterPool}};
  std::erase_if(islands, [](const Island& island) { return island.nodes == 0; });
  return dice.EntryOf(islands);
}

std::string DrawSeconds(core::Dice& dice, int least, int most) {
  return fmt::format("{}s", least + dice.Below(most - least + 1));
}

// Up to four replicas of two CPUs fit on a node, and powers of two leave no GPU unusable.
void DrawMainRole(core::Dice& dice, const Island& island, int most_gpus, v1::Role& role) {
  const int gpus = std::min(most_gpus, island.nodes * kNodeGpus);
  const double each = island.shares_gpus ? dice.Among({0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 4.0})
                                         : dice.Among({0.0, 1.0, 2.0, 4.0, 4.0});
  const int replicas = dice.Among({1, 1, 2, 2, 3});
  role.set_name("main");
  role.set_replicas(each == 0 ? replicas : std::min(replicas, static_cast<int>(gpus / each)));
  role.set_gpus(fmt::to_string(each));
  role.set_cpu(role.replicas() == 1 ? dice.Among({"1", "2", "6"}) : dice.Among({"1", "2"}));
  role.set_memory("1Gi");
  role.set_image("image");
}

void DrawCourse(core::Dice& dice, v1::JobSpec& job) {
  if (dice.OneIn(2)) job.set_time(DrawSeconds(dice, 2, 15));
  if (dice.OneIn(8)) job.set_stall_timeout(DrawSeconds(dice, 2, 5));
  if (dice.OneIn(8)) job.set_start_timeout(DrawSeconds(dice, 1, 4));
  if (dice.OneIn(3)) job.set_retries(1 + dice.Below(2));
  if (!dice.OneIn(4)) return;
  job.set_warn_signal("USR1");
  job.set_warn_before("1s");
}

}  // namespace

Layout DrawLayout(Stage& stage) {
  core::Dice& dice = stage.dice;
  Layout layout;
  switch (dice.Below(6)) {
    case 0: layout = {.own_machine = true}; break;
    case 1: layout = {.own_cluster = dice.Among({2, 3})}; break;
    case 2: layout = {.machines = dice.Among({2, 2, 3})}; break;
    case 3: layout = {.own_machine = true, .machines = dice.Among({1, 2})}; break;
    case 4: layout = {.own_cluster = 2, .machines = dice.Among({1, 2})}; break;
    default: layout = {.machines = dice.Among({0, 1}), .agent_cluster = 2};
  }
  layout.most_gpus = layout.nodes() > 1 && !dice.OneIn(3) ? 2 * kNodeGpus : kNodeGpus;
  return layout;
}

v1::Config DrawConfig(Stage& stage, const Layout& layout) {
  core::Dice& dice = stage.dice;
  v1::Config config;
  v1::SchedulingConfig& scheduling = *config.mutable_scheduling();
  scheduling.set_policy(dice.Among({"fair", "fair", "easy", "fcfs", "shortest"}));
  scheduling.set_ageing(dice.Among({"10s", "1h"}));
  scheduling.set_reservation_timeout(dice.Among({"5s", "1h"}));
  scheduling.set_grace(DrawSeconds(dice, 1, 3));

  v1::HealingConfig& healing = *config.mutable_healing();
  healing.set_restarts(dice.Among({1, 4}));
  healing.set_node_timeout(DrawSeconds(dice, 1, 5));
  healing.mutable_quarantine()->set_duration("10s");

  const int spare_gpus = layout.nodes() * kNodeGpus - layout.most_gpus;
  for (const char* name : {"owed", "capped"}) config.add_queues()->set_name(name);
  if (spare_gpus > 0 && !dice.OneIn(3)) {
    config.mutable_queues(0)->mutable_guarantee()->set_gpus(std::to_string(kNodeGpus));
  }
  if (dice.OneIn(2)) {
    v1::QueueConfig& capped = *config.mutable_queues(1);
    (dice.OneIn(2) ? capped.mutable_limit() : capped.mutable_user_limit())
        ->set_gpus(std::to_string(layout.most_gpus));
  }

  const auto add_pool = [&](const char* name) {
    v1::PoolConfig& pool = *config.add_pools();
    pool.set_name(name);
    pool.set_priority(dice.Among({-1, 0, 1}));
    if (!dice.OneIn(3)) pool.set_lease(DrawSeconds(dice, 3, 8));
  };
  if (layout.machines > 0) add_pool(kMachinePool);
  if (layout.agent_cluster > 0) add_pool(kClusterPool);
  return config;
}

v1::JobSpec DrawJob(Stage& stage, const Layout& layout, JobId last_job) {
  core::Dice& dice = stage.dice;
  v1::JobSpec job;
  job.set_queue(dice.Among({"default", "owed", "capped"}));
  job.set_priority(dice.Among({0, 0, 5}));
  job.set_preemptible(dice.OneIn(2));
  job.set_wait_for_nodes(!dice.OneIn(4));
  DrawCourse(dice, job);

  const Island island = DrawIsland(dice, layout);
  if (dice.OneIn(4)) job.set_pool(island.pool);
  v1::Role& main = *job.add_roles();
  DrawMainRole(dice, island, layout.most_gpus, main);
  const bool may_hang = (job.has_time() || job.has_stall_timeout()) && dice.OneIn(4);
  main.add_command(may_hang ? "hang" : "work");
  if (dice.OneIn(6)) {
    v1::Role& helper = *job.add_roles();
    helper.set_name("helper");
    helper.set_image("image");
    helper.add_command(dice.Among({"work", "serve"}));
    if (helper.command(0) == "serve") job.add_complete_when("main");
  }

  if (dice.OneIn(8)) job.set_array(dice.Among({"0-1", "0-2", "0-3%2", "1,5%1"}));
  if (last_job > 0 && dice.OneIn(5)) {
    const char* on = dice.Among({"success", "success", "any", "failure"});
    job.add_after(fmt::format("{}:{}", on, DrawEarlierJob(stage, last_job)));
  }
  return job;
}

JobId DrawEarlierJob(Stage& stage, JobId last_job) {
  const JobId choices = stage.dice.OneIn(3) ? last_job : std::min<JobId>(last_job, 4);
  return last_job - stage.dice.Below(static_cast<int64_t>(choices));
}

}  // namespace berth::faults
