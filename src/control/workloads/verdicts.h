#pragma once

#include <map>
#include <vector>

#include "control/backend.h"
#include "control/explain/headroom.h"
#include "control/jobs/job_table.h"
#include "control/pools/sites.h"
#include "core/scheduler.h"

namespace berth::control {

// Tells the backend why each workload waits, whenever the cause changes. It goes through them a few
// at a time, after a pause, so that those that start promptly cost nothing and no pass is held up.
class Verdicts {
 public:
  Verdicts(Loop& loop, JobTable& jobs, core::Scheduler& scheduler, const Sites& sites,
           Backend& backend);

  // For a workload that has begun to wait, or has changed: its next verdict is sent in any case.
  void Watch(JobId id);
  void Unwatch(JobId id) { last_sent_.erase(id); }
  std::vector<JobId> Watched() const;

  void OnPass();
  void SendCancelled(const JobRecord& job);

 private:
  void Continue(JobId first);
  bool Judge(JobId id, size_t& digest, internal::Verdict& verdict);
  void JudgeExpected(const JobRecord& job, internal::Verdict& verdict);
  const std::string* FindCap(JobId id);

  Loop& loop_;
  JobTable& jobs_;
  core::Scheduler& scheduler_;
  const Sites& sites_;
  Backend& backend_;
  // A digest of each one's last verdict, or 0.
  std::map<JobId, size_t> last_sent_;
  // Of the present round.
  Headroom headroom_;
  bool outdated_ = false;
  Subscription next_step_;
};

}  // namespace berth::control
