#pragma once

#include "control/job_record.h"
#include "control/pools/sites.h"
#include "control/requests/uploads.h"
#include "control/rules.h"
#include "control/service.h"
#include "core/scheduler.h"

namespace berth::control {

// How many jobs it stands for: 1, unless it is an array.
uint64_t CountTasks(const v1::JobSpec& admitted);

// Decides whether this server takes a job, and fills in what the job leaves unstated. Errors name
// the field as the submitter wrote it.
class Admission {
 public:
  // A server that `observes` takes none.
  Admission(Controller& controller, bool observes, const ServiceOptions& options);

  // What a job is admitted against, besides the config and the nodes.
  struct Occasion {
    const Principal& owner;
    const v1::Submitter& submitter;
    Time now;
    JobId last_job = 0;
    // The owner's complete uploads. Null in a dry run, which needs none.
    const UploadSizes* uploads = nullptr;
  };

  // The record has no number and no status yet.
  Result<JobRecord> Admit(const v1::JobSpec& given, const Occasion& occasion) const;
  // The job's definition with the changes, if it would be admitted so.
  Result<internal::JobDefinition> Amend(const Principal& caller, const JobRecord& job,
                                        const v1::UpdateJobRequest& changes) const;
  // Whether the server, which may have been started otherwise since, would take the job again.
  Result<> Readmit(const JobRecord& job, const Principal& caller) const;
  // Whether so many more of the owner's jobs may wait, and the disk has room for them.
  Result<> CheckRoomToWait(const std::string& owner, uint64_t more) const;

  // What the owner of an admitted job should be told at once.
  std::vector<std::string> Remarks(const JobRecord& job) const;

 private:
  Result<> ChooseAccount(const Principal& owner, internal::JobDefinition& definition) const;
  // For the last of the roles that the definition has so far.
  Result<> CheckRunnable(const internal::JobDefinition& definition, const Result<>& account) const;
  Result<> CheckFeasible(const JobRecord& job) const;

  Controller& controller_;
  const Rules& rules_;
  const Sites& sites_;
  core::Scheduler& scheduler_;
  bool observes_;
  ServiceOptions options_;
};

}  // namespace berth::control
