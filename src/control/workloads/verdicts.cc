#include "control/workloads/verdicts.h"

#include <algorithm>
#include <utility>

#include "control/explain/explanations.h"
#include "control/explain/obstacles.h"
#include "control/to_core.h"

namespace berth::control {
namespace {

using core::Cause;

constexpr Duration kBetweenRounds = std::chrono::milliseconds(500);
constexpr Duration kBetweenSteps = std::chrono::milliseconds(20);
constexpr int kJobsPerStep = 200;

// Never 0.
size_t Digest(std::string_view cause, bool admissible, bool needs_nodes) {
  return std::hash<std::string_view>()(cause) << 3U | 4U | (admissible ? 2U : 0U) |
         (needs_nodes ? 1U : 0U);
}

internal::Verdict About(const JobRecord& job) {
  internal::Verdict verdict;
  verdict.set_workload(job.definition.workload().key());
  verdict.set_job(job.id);
  return verdict;
}

bool IsAdmissible(const core::Obstacle& obstacle) {
  return !obstacle.permanent && !IsQuota(obstacle.cause);
}

}  // namespace

Verdicts::Verdicts(Loop& loop, JobTable& jobs, core::Scheduler& scheduler, const Sites& sites,
                   Backend& backend)
    : loop_(loop), jobs_(jobs), scheduler_(scheduler), sites_(sites), backend_(backend) {}

void Verdicts::Watch(JobId id) { last_sent_[id] = 0; }

std::vector<JobId> Verdicts::Watched() const {
  std::vector<JobId> ids;
  ids.reserve(last_sent_.size());
  for (const auto& [id, digest] : last_sent_) ids.push_back(id);
  return ids;
}

void Verdicts::OnPass() {
  outdated_ = !last_sent_.empty();
  if (next_step_ || !outdated_) return;
  next_step_ = loop_.After(kBetweenRounds, [this] {
    outdated_ = false;
    headroom_ = Headroom(scheduler_.Queues(loop_.Now()));
    Continue(0);
  });
}

void Verdicts::SendCancelled(const JobRecord& job) {
  internal::Command command;
  internal::Verdict& verdict = *command.mutable_verdict() = About(job);
  verdict.set_reason(job.latest().reason());
  verdict.set_message(job.latest().message());
  verdict.set_cancelled(true);
  jobs_.journal().WhenDurable([this, command = std::move(command)] { backend_.Send(command); });
}

void Verdicts::Continue(JobId first) {
  auto next = last_sent_.lower_bound(first);
  for (int i = 0; i < kJobsPerStep && next != last_sent_.end(); ++i, ++next) {
    internal::Command command;
    if (Judge(next->first, next->second, *command.mutable_verdict())) backend_.Send(command);
  }
  jobs_.PackIfMany();
  next_step_.reset();
  if (next != last_sent_.end()) {
    next_step_ = loop_.After(kBetweenSteps, [this, id = next->first] { Continue(id); });
  } else if (outdated_) {
    OnPass();
  }
}

// Fills in `verdict`, and updates the digest, if there is something new to say.
bool Verdicts::Judge(JobId id, size_t& digest, internal::Verdict& verdict) {
  const auto is_news = [&digest](size_t latest) { return std::exchange(digest, latest) != latest; };
  if (const auto facts = scheduler_.Explain(id, loop_.Now(), core::Detail::kBrief)) {
    const core::Obstacle& obstacle = facts->obstacle;
    if (obstacle.cause == Cause::kNone) return false;
    const bool needs_nodes = !IsQuota(obstacle.cause) && obstacle.cause != Cause::kEvicting;
    if (const std::string* queue = needs_nodes ? FindCap(id) : nullptr) {
      verdict = About(*jobs_.Find(id));
      verdict.set_reason(ReasonCode(Cause::kQueueLimit));
      verdict.set_message(fmt::format(
          "Held by quota: even with more nodes, the limits of queue {} would leave it no room.",
          *queue));
      return is_news(Digest(verdict.message(), false, false));
    }
    if (!is_news(Digest(IdentifyCause(obstacle), IsAdmissible(obstacle), needs_nodes))) {
      return false;
    }
    const JobRecord& job = *jobs_.Find(id);
    verdict = About(job);
    verdict.set_reason(ReasonCode(obstacle.cause));
    verdict.set_message(fmt::format("{} See `berth why {}`.", DescribeCause(job, obstacle), id));
    verdict.set_needs_nodes(needs_nodes);
    verdict.set_admissible(IsAdmissible(obstacle));
    return true;
  }

  const JobRecord& job = *jobs_.Find(id);
  verdict = About(job);
  verdict.set_reason(job.latest().reason());
  verdict.set_message(StateMessage(job));
  verdict.set_admissible(job.state() == v1::Job::queued &&
                         verdict.reason() != reasons::kQueueRefused);
  if (verdict.admissible() &&
      std::ranges::any_of(job.definition.workload().roles(), &internal::Workload::Role::expected)) {
    JudgeExpected(job, verdict);
  }
  return is_news(Digest(verdict.message(), verdict.admissible(), verdict.needs_nodes()));
}

// Operators wait for leave to make a gang's pods, so this asks how those would fare.
void Verdicts::JudgeExpected(const JobRecord& job, internal::Verdict& verdict) {
  core::Request request = ToCore(job);
  sites_.venues().Confine(job.definition, request);
  const core::DryRun run = scheduler_.Try(request, loop_.Now());
  if (!run.replicas.empty() || !run.victims.empty()) return;
  const core::Obstacle& obstacle = run.explanation.obstacle;
  const bool within_limits = !IsQuota(obstacle.cause) && FindCap(job.id) == nullptr;
  verdict.set_admissible(within_limits && !obstacle.permanent);
  verdict.set_needs_nodes(within_limits);
}

// The queue whose limits would hold the job even with more nodes. Null if there is none.
const std::string* Verdicts::FindCap(JobId id) {
  return headroom_.limited() ? headroom_.Take(ToCore(*jobs_.Find(id))) : nullptr;
}

}  // namespace berth::control
