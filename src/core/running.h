#pragma once

// The jobs that hold room, without other schedulers' pods.

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/backlog.h"
#include "core/job.h"

namespace berth::core {

class Running {
 public:
  using ByDeadline = std::map<std::pair<Time, JobId>, Job*>;

  // While a job is here, its priority and limit must not change.
  void Add(Job& job) {
    Enlist(jobs_, job);
    if (job.preemptible) ++preemptible_[job.priority];
    if (Ordered() && job.limit != kForever) by_deadline_->emplace(KeyOf(job), &job);
  }

  void Remove(Job& job) {
    Unlist(jobs_, job);
    if (job.preemptible && --preemptible_[job.priority] == 0) preemptible_.erase(job.priority);
    if (Ordered()) by_deadline_->erase(KeyOf(job));
  }

  const std::vector<Job*>& jobs() const { return jobs_; }

  std::optional<int32_t> LowestPreemptiblePriority() const {
    return preemptible_.empty() ? std::nullopt : std::optional(preemptible_.begin()->first);
  }

  // Those that have a limit.
  const ByDeadline& InOrderOfDeadline() {
    changes_unread_ = 0;
    if (!by_deadline_) {
      by_deadline_.emplace();
      for (Job* job : jobs_) {
        if (job->limit != kForever) by_deadline_->emplace(KeyOf(*job), job);
      }
    }
    return *by_deadline_;
  }

 private:
  static std::pair<Time, JobId> KeyOf(const Job& job) { return {job.deadline(), job.id}; }

  // Only reservations need the order, so it is dropped once keeping it has cost as much as
  // making it again would.
  bool Ordered() {
    if (by_deadline_ && ++changes_unread_ > jobs_.size() + 64) by_deadline_.reset();
    return by_deadline_.has_value();
  }

  std::vector<Job*> jobs_;
  std::map<int32_t, int64_t> preemptible_;  // by priority
  std::optional<ByDeadline> by_deadline_;
  size_t changes_unread_ = 0;
};

}  // namespace berth::core
