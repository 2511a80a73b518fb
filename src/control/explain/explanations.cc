#include "control/explain/explanations.h"

#include <algorithm>

#include "base/text.h"
#include "control/explain/obstacles.h"
#include "control/jobs/array_status.h"
#include "control/requests/visibility.h"
#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr size_t kMostJobsNamed = 4;

// "job 7", "jobs 7 and 9", "jobs 7, 9, 11 and 20 others".
std::string ListJobNames(std::vector<std::string> names) {
  if (const size_t all = names.size(); all > kMostJobsNamed) {
    names.resize(kMostJobsNamed - 1);
    names.push_back(fmt::format("{} others", all - names.size()));
  }
  return (names.size() == 1 ? "job " : "jobs ") + Enumerate(names);
}

// The same, perhaps followed by "and 2 jobs of other queues".
std::string NameJobs(const std::vector<JobId>& jobs) {
  std::vector<std::string> names;
  for (const JobId id : jobs) {
    if (id != kUnseenJob) names.push_back(std::to_string(id));
  }
  const size_t unseen = jobs.size() - names.size();
  std::vector<std::string> parts;
  if (!names.empty()) parts.push_back(ListJobNames(std::move(names)));
  if (unseen == 1) parts.push_back(NameIfSeen(kUnseenJob));
  if (unseen > 1) parts.push_back(fmt::format("{} jobs of other queues", unseen));
  return Enumerate(parts);
}

// The server's time zone may not be the reader's, so the wait is given too.
std::string When(Time time, Time now) {
  return fmt::format("{} (in {})", FormatTime(time, now), FormatDuration(time - now));
}

std::string DescribeStart(const core::Explanation& facts, Time now) {
  const bool one = facts.waits_for.size() == 1;
  std::string text;
  if (facts.starts_by) {
    text = " Reserved: starts by " + When(*facts.starts_by, now);
    // Jobs that end this soon may well be stopping for another reason.
    const bool soon = *facts.starts_by - now < std::chrono::minutes(1);
    const char* limits = one ? "reaches its time limit" : "reach their time limits";
    const char* ended = one ? "has ended" : "have ended";
    if (!facts.waits_for.empty()) {
      text += fmt::format(", when {} {}", NameJobs(facts.waits_for), soon ? ended : limits);
    }
    text += ".";
  } else if (facts.reserved) {
    text = facts.waits_for.empty() ? " Reserved: it starts when the room is free."
                                   : fmt::format(" Reserved: it starts when {} {}.",
                                                 NameJobs(facts.waits_for), one ? "ends" : "end");
  }
  if (facts.estimate && facts.estimate != facts.starts_by) {
    text += fmt::format(" Estimated start: {}.", When(*facts.estimate, now));
  }
  return text;
}

std::vector<std::string> Advise(const JobRecord& job, const core::Remedies& remedies) {
  std::vector<std::string> advice;
  if (remedies.limit) {
    advice.push_back(fmt::format("With a time limit of {} or less, it would start now.",
                                 FormatDuration(*remedies.limit)));
  }
  if (remedies.preemptible) advice.emplace_back("If it were preemptible, it would start now.");
  if (remedies.priority) {
    advice.push_back(fmt::format(
        "With priority {} or more, it would go ahead of the work in its way.", *remedies.priority));
  }
  if (remedies.without_topology) {
    advice.emplace_back("With its topology preferred instead of required, it would fit now.");
  }
  if (!remedies.gpu_products.empty()) {
    advice.push_back(
        fmt::format("It would fit now on {}.", Enumerate(remedies.gpu_products, "or")));
  }
  if (remedies.replicas) {
    advice.push_back(fmt::format("With {}{}, it would fit now.",
                                 Count(*remedies.replicas, "replica"),
                                 job.definition.roles_size() == 1 ? "" : " of that role"));
  }
  return advice;
}

std::string DescribeDependencies(const JobRecord& job) {
  std::vector<std::string> parts;
  for (const auto& [on, verb] : {std::pair(internal::Dependency::SUCCESS, "succeed"),
                                 std::pair(internal::Dependency::FAILURE, "fail"),
                                 std::pair(internal::Dependency::ANY, "end")}) {
    std::vector<std::string> jobs;
    for (const internal::Dependency& each : job.status.unmet()) {
      if (each.on() == on) jobs.push_back(JobName(each.job(), each.has_index(), each.index()));
    }
    if (!jobs.empty()) parts.push_back(fmt::format("for {} to {}", ListJobNames(jobs), verb));
  }
  return "it waits " + Enumerate(parts);
}

v1::Explanation About(const JobRecord& job, v1::Job::State state) {
  v1::Explanation explanation;
  explanation.set_id(job.id);
  explanation.set_state(state);
  explanation.set_queue(job.definition.spec().queue());
  return explanation;
}

}  // namespace

v1::Explanation ExplainWait(const JobRecord& job, const core::Explanation& facts,
                            const PoolWait& pools, Time now) {
  v1::Explanation explanation = About(job, job.is_array() ? job.state() : v1::Job::queued);
  const std::string subject = job.id == 0 ? "It would be"
                              : job.is_array()
                                  ? fmt::format("Array {} has {}. Its next task is", job.id,
                                                SummariseArray(job.status.array()))
                                  : job.Name() + " is";
  explanation.set_position(facts.place);
  explanation.set_reason(pools.reason.empty() ? ReasonCode(facts.obstacle.cause) : pools.reason);
  // What the present nodes lack is beside the point if it waits for others.
  const bool is_moot = !pools.reason.empty() && facts.obstacle.permanent;
  explanation.set_message(fmt::format("{} {} in queue {}.{}{}{}", subject, Ordinal(facts.place),
                                      explanation.queue(),
                                      is_moot ? "" : " " + DescribeObstacle(job, facts.obstacle),
                                      pools.remarks, DescribeStart(facts, now)));
  for (const auto& [rule, nodes] : CountExclusions(facts.obstacle.fit)) {
    (*explanation.mutable_excluded_nodes())[rule] = nodes;
  }
  if (facts.obstacle.other_job != 0) explanation.add_waits_for(facts.obstacle.other_job);
  for (const JobId other : facts.waits_for) {
    if (other != kUnseenJob) explanation.add_waits_for(other);
  }
  if (const auto estimate = ToEstimate(facts)) *explanation.mutable_estimate() = *estimate;
  for (std::string& advice : Advise(job, facts.remedies)) explanation.add_advice(std::move(advice));
  return explanation;
}

v1::Explanation ExplainDryRun(const JobRecord& job, const core::DryRun& run, const PoolWait& pools,
                              Time now) {
  v1::Explanation explanation = ExplainWait(job, run.explanation, pools, now);
  if (!run.victims.empty()) {
    explanation.set_message(
        fmt::format("It would evict {}, and then start.", NameJobs(run.victims)));
  }
  return explanation;
}

v1::Explanation ExplainState(const JobRecord& job) {
  v1::Explanation explanation = About(job, job.state());
  explanation.set_reason(StateReason(job));
  if (!schema::HasEnded(job.state())) {
    for (const internal::Dependency& each : job.status.unmet())
      explanation.add_waits_for(each.job());
  }
  explanation.set_message(fmt::format("{} {} {}: {}.", job.Name(),
                                      !schema::HasEnded(job.state())      ? "is"
                                      : job.state() == v1::Job::cancelled ? "was"
                                                                          : "has",
                                      v1::Job::State_Name(job.state()), StateMessage(job)));
  if (job.state() == v1::Job::held) {
    explanation.add_advice(fmt::format("`berth release {}` puts it back in line.", job.id));
  }
  return explanation;
}

void AllowForCap(const Rules& rules, const JobRecord& job, core::Remedies& remedies) {
  const auto queue = rules.queues.find(job.definition.spec().queue());
  if (queue != rules.queues.end() &&
      remedies.priority > queue->second.max_priority.value_or(INT32_MAX)) {
    remedies.priority.reset();
  }
}

std::optional<v1::Estimate> ToEstimate(const core::Explanation& facts) {
  if (!facts.starts_by && !facts.estimate) return std::nullopt;
  v1::Estimate estimate;
  *estimate.mutable_start_time() =
      schema::ToTimestamp(facts.starts_by ? *facts.starts_by : *facts.estimate);
  estimate.set_promised(facts.starts_by.has_value());
  return estimate;
}

std::string StateReason(const JobRecord& job) {
  if (job.state() != v1::Job::queued || !job.held_back()) return job.latest().reason();
  return job.status.unmet().empty() ? reasons::kChecking : reasons::kDependency;
}

std::string StateMessage(const JobRecord& job) {
  if (job.state() == v1::Job::queued && job.held_back()) {
    return job.status.unmet().empty() ? "its images and pods are being checked"
                                      : DescribeDependencies(job);
  }
  if (job.is_array() && job.state() == v1::Job::running) {
    const uint32_t at_once = job.status.array().at_once();
    return SummariseArray(job.status.array()) +
           (at_once == 0 ? "" : fmt::format(", at most {} at once", at_once));
  }
  const internal::Workload& workload = job.definition.workload();
  if (job.state() == v1::Job::queued && !workload.wait_reason().empty()) {
    return workload.wait_message();
  }
  if (job.state() == v1::Job::starting) {
    for (const v1::Replica& replica : job.attempt().replicas()) {
      if (replica.state() != v1::Replica::starting || replica.message().empty()) continue;
      return fmt::format("{} on {} waits: {}", ReplicaName(job, replica), replica.node(),
                         replica.message());
    }
  }
  return job.latest().message();
}

}  // namespace berth::control
