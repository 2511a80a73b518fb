#include "monitor/queue_metrics.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/quantity.h"
#include "control/explain/obstacles.h"
#include "control/explain/pool_chances.h"
#include "control/views.h"
#include "monitor/job_tally.h"

namespace berth::monitor {
namespace {

// Each costs a search of the nodes.
constexpr size_t kMostGroupsDiagnosed = 128;
constexpr std::string_view kGpuTypePrefix = "gpus/";

// As `berth ls` gives it.
std::string WaitReason(control::Controller& controller, const core::WaitingGroup& group) {
  if (!controller.Problem().empty()) return "scheduling_paused";
  const control::JobRecord* job = controller.jobs().Find(group.first);
  if (job == nullptr) return "undiagnosed";
  std::string reason = control::FindPoolWait(controller, *job, group.obstacle).reason;
  return reason.empty() ? control::ReasonCode(group.obstacle.cause) : reason;
}

void ReportUnfinished(control::Controller& controller, Sheet& sheet) {
  const control::Rules& rules = controller.rules();
  const auto jobs = sheet.Gauge("berth_jobs", "Jobs that have not ended.");
  const auto waiting = sheet.Gauge("berth_jobs_waiting", "Queued jobs, by why they wait.");
  const auto wanted = sheet.Gauge("berth_gpus_wanted", "GPUs that the jobs in line ask for.");
  const auto age = sheet.Gauge("berth_oldest_waiting_job_age_seconds",
                               "Since the oldest job in line was submitted.");
  struct Waiters {
    control::JobTable::Counts counts{};
    int64_t in_line = 0;
    int64_t gpu_milli = 0;
    Time oldest = Time::max();
  };
  std::map<std::string_view, Waiters> by_queue;
  for (const auto& [name, queue] : rules.queues) {
    if (queue.children.empty()) by_queue[name];
  }
  for (const auto& [queue, counts] : controller.jobs().counts()) {
    if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; })) continue;
    auto& sums = by_queue[QueueLabel(rules, queue)].counts;
    std::ranges::transform(sums, counts, sums.begin(), std::plus());
  }
  const Time now = controller.now();
  for (const auto& group : controller.scheduler().WaitingGroups(now, kMostGroupsDiagnosed)) {
    const std::string_view queue = QueueLabel(rules, group.queue);
    waiting.Add({{"queue", queue}, {"reason", WaitReason(controller, group)}},
                static_cast<double>(group.jobs));
    Waiters& waiters = by_queue[queue];
    waiters.in_line += group.jobs;
    waiters.gpu_milli += group.gpu_milli;
    waiters.oldest = std::min(waiters.oldest, group.oldest);
  }
  for (const auto& [queue, waiters] : by_queue) {
    for (const v1::Job::State state :
         {v1::Job::queued, v1::Job::held, v1::Job::starting, v1::Job::running, v1::Job::stopping}) {
      jobs.Add({{"queue", queue}, {"state", v1::Job::State_Name(state)}},
               static_cast<double>(waiters.counts.at(state)));
    }
    const int64_t aside = std::max<int64_t>(waiters.counts[v1::Job::queued] - waiters.in_line, 0);
    waiting.Add({{"queue", queue}, {"reason", "not_in_line"}}, static_cast<double>(aside));
    wanted.Add({{"queue", queue}}, static_cast<double>(waiters.gpu_milli) / kMilli);
    age.Add({{"queue", queue}}, ToSeconds(now - std::min(waiters.oldest, now)));
  }
}

// Use is by product, while a quota names a type that several products may match.
double UseOf(const v1::Queue& queue, std::string_view resource) {
  const bool is_type = resource.starts_with(kGpuTypePrefix);
  double sum = 0;
  for (const auto& [name, amount] : queue.used()) {
    const bool counts = is_type && name.starts_with(kGpuTypePrefix)
                            ? core::GpuTypeMatches(resource.substr(kGpuTypePrefix.size()),
                                                   name.substr(kGpuTypePrefix.size()))
                            : name == resource;
    if (counts) sum += amount;
  }
  return sum;
}

void ReportQuotas(control::Controller& controller, Sheet& sheet) {
  const auto used =
      sheet.Gauge("berth_queue_used", "What a queue's jobs hold, with the queues below it.");
  const auto guarantee = sheet.Gauge("berth_queue_guarantee", "What a queue can always get.");
  const auto limit = sheet.Gauge("berth_queue_limit", "The most that a queue may hold.");
  const v1::ListQueuesResponse all =
      control::ToQueues(controller.scheduler().Queues(controller.now()), controller.rules(),
                        control::Principal{.role = control::Role::kViewer});
  for (const v1::Queue& queue : all.queues()) {
    // Jobs name resources freely, so only those that the config names get a series.
    std::set<std::string_view> resources = {kCpu, kMemory, "gpus"};
    for (const auto& [resource, amount] : queue.guarantee()) {
      guarantee.Add({{"queue", queue.name()}, {"resource", resource}}, amount);
      resources.insert(resource);
    }
    for (const auto& [resource, amount] : queue.limit()) {
      limit.Add({{"queue", queue.name()}, {"resource", resource}}, amount);
      resources.insert(resource);
    }
    for (const std::string_view resource : resources) {
      used.Add({{"queue", QueueLabel(controller.rules(), queue.name())}, {"resource", resource}},
               UseOf(queue, resource));
    }
  }
}

}  // namespace

void ReportQueues(control::Controller& controller, Sheet& sheet) {
  ReportUnfinished(controller, sheet);
  ReportQuotas(controller, sheet);
}

}  // namespace berth::monitor
