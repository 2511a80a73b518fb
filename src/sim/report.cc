#include "sim/report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/quantity.h"

namespace berth::sim {
namespace {

using Jobs = std::vector<const ScheduledJob*>;

// Keeps very short jobs from ruling the mean slowdown.
constexpr Duration kShortestCountedRun = std::chrono::seconds(10);

std::map<std::string, double> ByName(const Resources& resources) {
  return {{"gpus", resources.gpus}, {"cpu", resources.cpu}, {"memory", resources.memory_bytes}};
}

void AddCapacity(const Cluster& cluster, v1::SimulationReport& report) {
  Resources capacity;
  for (const internal::Node& node : cluster.nodes()) {
    if (node.unschedulable()) continue;
    report.set_nodes(report.nodes() + 1);
    capacity.gpus += node.gpus_size();
    for (const auto& [resource, amount] : node.resources()) {
      if (resource == kCpu) capacity.cpu += static_cast<double>(amount) / kMilli;
      if (resource == kMemory) capacity.memory_bytes += static_cast<double>(amount);
    }
  }
  for (const auto& [resource, amount] : ByName(capacity)) {
    if (amount > 0) (*report.mutable_capacity())[resource] = amount;
  }
}

// Percentiles are by nearest rank. `values` is not empty.
v1::Distribution Distribute(std::vector<double> values) {
  std::ranges::sort(values);
  const auto at_thousandths = [&](size_t thousandths) {
    return values[(values.size() * thousandths + 999) / 1000 - 1];
  };
  v1::Distribution distribution;
  distribution.set_mean(std::reduce(values.begin(), values.end()) /
                        static_cast<double>(values.size()));
  distribution.set_p50(at_thousandths(500));
  distribution.set_p90(at_thousandths(900));
  distribution.set_p99(at_thousandths(990));
  distribution.set_p999(at_thousandths(999));
  distribution.set_max(values.back());
  return distribution;
}

Duration TimeRunning(const ScheduledJob& scheduled) {
  Duration sum{};
  for (const Run& run : scheduled.runs) sum += *run.end - run.start;
  return sum;
}

// From the first submission to the last end.
Duration Span(const Schedule& schedule) {
  Time first = Time::max();
  Time last;
  for (const ScheduledJob& scheduled : schedule.jobs) {
    first = std::min(first, scheduled.job->submit);
    last = std::max(last, *scheduled.runs.back().end);
  }
  return std::max(last - first, Duration(1));
}

void AddTimes(const Jobs& jobs, v1::SimulatedFigures& figures) {
  std::vector<double> waits;
  std::vector<double> completions;
  std::vector<double> slowdowns;
  for (const ScheduledJob* scheduled : jobs) {
    const Run& last = scheduled->runs.back();
    figures.set_evictions(figures.evictions() +
                          std::ranges::count_if(scheduled->runs, &Run::evicted));
    if (last.evicted) continue;
    const Duration completion = *last.end - scheduled->job->submit;
    const Duration running = TimeRunning(*scheduled);
    // Less than `running` by the cost of evictions, which is part of the slowdown.
    const Duration work = std::min(running, scheduled->job->run_time);
    waits.push_back(ToSeconds(completion - running));
    completions.push_back(ToSeconds(completion));
    slowdowns.push_back(
        std::max(1.0, ToSeconds(completion) / ToSeconds(std::max(work, kShortestCountedRun))));
  }
  figures.set_jobs(waits.size());
  if (waits.empty()) return;
  *figures.mutable_wait_seconds() = Distribute(std::move(waits));
  *figures.mutable_completion_seconds() = Distribute(std::move(completions));
  *figures.mutable_bounded_slowdown() = Distribute(std::move(slowdowns));
}

// With the machines that were paid for, on average over `span`.
std::map<std::string, double> MeanCapacity(const Schedule& schedule, std::optional<Duration> span,
                                           const v1::SimulationReport& report) {
  std::map<std::string, double> capacity(report.capacity().begin(), report.capacity().end());
  for (const auto& [name, pool] : schedule.pools) {
    for (const auto& [resource, amount] : ByName(pool.machine)) {
      if (amount > 0) capacity[resource] += amount * pool.machine_seconds / ToSeconds(*span);
    }
  }
  return capacity;
}

void AddCost(const PoolCost& pool, v1::SimulatedCost& cost) {
  constexpr double kHour = 3600;
  const double paid = pool.machine.gpus * pool.machine_seconds;
  cost.set_machines(cost.machines() + pool.machines);
  cost.set_most_machines(cost.most_machines() + pool.most_machines);
  cost.set_machine_hours(cost.machine_hours() + pool.machine_seconds / kHour);
  cost.set_paid_gpu_hours(cost.paid_gpu_hours() + paid / kHour);
  cost.set_idle_gpu_hours(cost.idle_gpu_hours() + (paid - pool.used_gpu_seconds) / kHour);
}

// `span` is nothing in a fill.
v1::SimulatedFigures FiguresOf(const Jobs& jobs, std::optional<Duration> span,
                               const std::map<std::string, double>& capacities) {
  v1::SimulatedFigures figures;
  figures.set_jobs(jobs.size());
  if (span) AddTimes(jobs, figures);
  Resources held;
  for (const ScheduledJob* scheduled : jobs) {
    const double part = span ? ToSeconds(TimeRunning(*scheduled)) / ToSeconds(*span) : 1;
    held.gpus += part * scheduled->held.gpus;
    held.cpu += part * scheduled->held.cpu;
    held.memory_bytes += part * scheduled->held.memory_bytes;
  }
  for (const auto& [resource, amount] : ByName(held)) {
    const auto capacity = capacities.find(resource);
    if (capacity == capacities.end()) continue;
    (*figures.mutable_allocated())[resource] = amount;
    (*figures.mutable_utilisation())[resource] = amount > 0 ? amount / capacity->second : 0;
  }
  return figures;
}

void AddPolicy(const Schedule& schedule, v1::SimulationReport& report) {
  Jobs all;
  std::map<std::string, Jobs> by_queue;
  for (const ScheduledJob& scheduled : schedule.jobs) {
    all.push_back(&scheduled);
    by_queue[scheduled.job->Queue()].push_back(&scheduled);
  }
  const auto span = report.fill() ? std::nullopt : std::optional(Span(schedule));
  v1::PolicyReport& policy = *report.add_policies();
  policy.set_policy(schedule.policy);
  const std::map<std::string, double> capacity = MeanCapacity(schedule, span, report);
  *policy.mutable_total() = FiguresOf(all, span, capacity);
  for (const auto& [queue, jobs] : by_queue) {
    (*policy.mutable_queues())[queue] = FiguresOf(jobs, span, capacity);
  }
  for (const auto& [name, pool] : schedule.pools) {
    AddCost(pool, (*policy.mutable_pools())[name]);
    AddCost(pool, *policy.mutable_all_pools());
  }
  for (const auto& [cause, dropped] : schedule.dropped) {
    v1::DroppedJobs& shown = *policy.add_dropped();
    shown.set_cause(std::string(cause.code));
    shown.set_message(std::string(cause.message));
    shown.set_count(dropped.count);
    shown.set_first_job(dropped.first_job);
    shown.set_first_detail(dropped.first_detail);
  }
}

}  // namespace

v1::SimulationReport Summarise(const Workload& workload, std::span<const Schedule> schedules) {
  v1::SimulationReport report;
  report.set_format(workload.trace.format);
  size_t jobs = workload.trace.jobs.size();
  for (const auto& [cause, dropped] : workload.trace.dropped) jobs += dropped.count;
  report.set_jobs(jobs);
  report.set_fill(schedules.front().mode == Mode::kFill);
  AddCapacity(workload.cluster, report);
  for (const Schedule& schedule : schedules) AddPolicy(schedule, report);
  return report;
}

}  // namespace berth::sim
