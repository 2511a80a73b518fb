#pragma once

#include <set>

#include "control/audit.h"
#include "control/requests/admission.h"
#include "control/requests/queries.h"

namespace berth::control {

// What people do to jobs and nodes that exist. Each answers once its change is durable.
class Actions {
 public:
  Actions(Loop& loop, Controller& controller, const Admission& admission, Queries& queries);

  void Cancel(const Principal& caller, const v1::JobIndicesRequest& request,
              const Callback<v1::Job>& done);
  void Requeue(const Principal& caller, const v1::JobIndicesRequest& request,
               const Callback<v1::Job>& done);
  void Hold(const Principal& caller, const v1::JobRequest& request, const Callback<v1::Job>& done);
  void Release(const Principal& caller, const v1::JobRequest& request,
               const Callback<v1::Job>& done);
  void Update(const Principal& caller, const v1::UpdateJobRequest& request,
              const Callback<v1::Job>& done);

  void Drain(const Principal& caller, const v1::DrainNodeRequest& request,
             const Callback<v1::Node>& done);
  void Resume(const Principal& caller, const v1::ResumeNodeRequest& request,
              const Callback<v1::Node>& done);

 private:
  using Action = std::function<Result<>(JobRecord&)>;
  enum class IfEnded { kAccept, kRefuse };

  // Applies `action` to the deed's job if that is unfinished, and answers with the job.
  void Act(const Principal& caller, Deed deed, IfEnded if_ended, const Action& action,
           const Callback<v1::Job>& done);
  void ActOnIndex(const Principal& caller, const char* method, const v1::JobRequest& request,
                  const Action& action, const Callback<v1::Job>& done);
  // Applies `action` to the array's unfinished tasks among `indices`.
  Result<> ForTasks(JobId array, const Indices& indices, const Action& action);
  void Record(const Principal& caller, const Deed& deed);
  void AnswerWithJob(const Principal& caller, JobId id, const Callback<v1::Job>& done);
  void AnswerWithNode(const std::string& name, const Callback<v1::Node>& done);

  void CancelJob(JobRecord& job, const std::string& message);
  Result<> CancelArray(JobRecord& array, const std::string& indices, const std::string& message);
  Result<Indices> ChooseForRequeue(const Principal& caller, const JobRecord& job,
                                   const std::string& indices) const;
  Result<> RequeueJob(JobRecord& job, const Indices& indices, const std::string& message);
  void RequeueEnded(const Principal& caller, const v1::JobIndicesRequest& request, JobRecord job,
                    const Callback<v1::Job>& done);
  Result<> HoldJob(JobRecord& job, const std::string& by);
  Result<> ReleaseJob(JobRecord& job, const std::string& by);
  Result<> UpdateJob(const Principal& caller, JobRecord& job, const v1::UpdateJobRequest& request);

  Loop& loop_;
  Controller& controller_;
  JobTable& jobs_;
  const Admission& admission_;
  Queries& queries_;
  // Ended jobs that are being read back, which only one request may do at a time.
  std::set<JobId> reviving_;
};

}  // namespace berth::control
