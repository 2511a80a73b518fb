// Runs the core's passes, and carries out their plans.

#include <algorithm>
#include <utility>

#include "control/audit.h"
#include "control/controller.h"
#include "control/grants.h"
#include "control/requests/visibility.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

// Of a larger plan, the first jobs start while the rest are recorded, and no commit grows huge.
constexpr size_t kMostStartsPerCommit = 256;

std::string DescribeEviction(const core::Eviction& eviction, const std::string& beneficiary) {
  const char* why = eviction.cause == core::EvictionCause::kPriority ? "has a higher priority"
                    : eviction.cause == core::EvictionCause::kReclaim
                        ? "is taking back its queue's guarantee"
                        : "had reserved the room";
  return fmt::format("evicted for {}, which {}", beneficiary, why);
}

// The entry has no queue, since it names the jobs of two.
void AuditEviction(const core::Eviction& eviction, JobTable& jobs, Time now) {
  const JobRecord* beneficiary = jobs.Find(eviction.beneficiary);
  const Principal cause{.name = beneficiary == nullptr ? "" : beneficiary->definition.owner()};
  Deed deed{.method = "Evict",
            .detail = DescribeEviction(eviction, NameIfSeen(eviction.beneficiary)),
            .job = eviction.victim};
  if (const JobRecord* victim = jobs.Find(eviction.victim);
      victim != nullptr && victim->is_task()) {
    deed.PutUnderArray(victim->definition.task());
  }
  Audit(jobs.journal(), cause, deed, now);
}

}  // namespace

void Controller::RequestPass() {
  if (!std::exchange(pass_requested_, true)) loop_.Post([this] { Pass(); });
}

void Controller::Pass() {
  if (!jobs_.journal().problem().empty() || !to_begin_.empty())
    return jobs_.journal().WhenDurable([this] { Pass(); });
  ReplanForVenues();
  default_needs_.BeforePass();
  const bool paused = !sites_.Pause().empty() || readiness_.awaits_agents();
  if (!paused) arrays_.BeforePass();
  pass_requested_ = false;
  if (paused) return;

  if (options_.observer != nullptr) options_.observer->OnPassBegun();
  core::Plan plan = scheduler_.Pass(loop_.Now());
  if (options_.observer != nullptr) options_.observer->OnPassEnded();
  for (const core::Eviction& eviction : plan.evictions) {
    JobRecord& victim = *jobs_.Find(eviction.victim);
    const std::string& queue = victim.definition.spec().queue();
    attempts_.Stop(victim, reasons::kEvicted,
                   DescribeEviction(eviction, NameForQueue(queue, jobs_, eviction.beneficiary)));
    if (options_.keeps_records) AuditEviction(eviction, jobs_, loop_.Now());
  }
  std::ranges::move(plan.starts, std::back_inserter(to_begin_));
  BeginSome();
  next_pass_.reset();
  if (plan.next_pass) {
    next_pass_ = loop_.After(*plan.next_pass - loop_.Now(), [this] { RequestPass(); });
  }
  if (options_.keeps_records) carryover_.OnPass(!attempts_.empty());
}

void Controller::BeginSome() {
  for (size_t begun = 0; begun < kMostStartsPerCommit && !to_begin_.empty(); ++begun) {
    const core::Start start = std::move(to_begin_.front());
    to_begin_.pop_front();
    Begin(start);
    jobs_.PackIfMany();
  }
  if (!to_begin_.empty()) return jobs_.journal().WhenDurable([this] { BeginSome(); });
  arrays_.AfterPass();
  seats_.OnPass();
  verdicts_.OnPass();
  pools_.OnPass();
}

void Controller::Begin(const core::Start& start) {
  JobRecord& job = *jobs_.Find(start.job);
  verdicts_.Unwatch(job.id);
  Result<> granted = CheckGrants(rules_, job);
  if (granted && options_.tenancy == Tenancy::kShared && sites_.has_own_machine() &&
      nodes_.AgentOf(start.replicas[0].node).empty()) {
    granted = CheckHasAccount(job);
  }
  if (granted) return attempts_.Begin(job, start);
  scheduler_.Finish(job.id, core::RunEnd::kCutShort, loop_.Now());
  End(job, {v1::Job::failed, reasons::kStartFailed,
            "the server's settings changed while it waited, and " + granted.error().message,
            schema::kExitBerthFailed});
}

}  // namespace berth::control
