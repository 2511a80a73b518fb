#include "control/service.h"

#include <functional>
#include <set>
#include <utility>

#include "base/then.h"
#include "control/requests/actions.h"
#include "control/requests/followers.h"
#include "control/requests/submissions.h"
#include "control/views.h"
#include "schema/config_rules.h"
#include "schema/job_course.h"

namespace berth::control {

namespace {

// Those of the jobs that `spec` comes after which admission cannot vouch for by their number alone.
// It is also admission that refuses a malformed one.
void AddDoubtfulAwaited(const Principal& caller, const v1::JobSpec& spec, std::set<JobKey>& keys) {
  for (const std::string& text : spec.after()) {
    const Result<schema::Dependency> dependency = schema::ParseDependency(text);
    if (!dependency || (caller.SeesAll() && !dependency->index)) continue;
    JobKey key(dependency->job);
    key.index = dependency->index;
    keys.insert(key);
  }
}

}  // namespace

Result<v1::Config> ReadConfig(const std::string& path) {
  return schema::ReadConfigFile(path, [](const v1::Config& config) {
    return core::Scheduler::Validate(ToRules(config).policy);
  });
}

struct Service::Parts {
  Parts(Loop& loop, Store& store, Backend& backend, const StoredState& stored,
        const ServiceOptions& options)
      : controller(loop, store, backend, stored, options),
        admission(controller, backend.traits().observes, options),
        submissions(loop, store, controller, admission),
        queries(loop, store, controller),
        actions(loop, controller, admission, queries),
        context{loop, store, controller.jobs(), queries} {}

  // Calls `next` with `request`, once the jobs that it comes after have been checked.
  template <typename Request, typename Response, typename Next>
  void AfterChecks(const Principal& caller, const std::set<JobKey>& awaited, const Request& request,
                   const Callback<Response>& done, Next next) {
    if (awaited.empty()) return next(*this, caller, request, done);
    queries.CheckAwaited(
        caller, {awaited.begin(), awaited.end()},
        Then(done, [this, caller, request, done, next] { next(*this, caller, request, done); }));
  }

  void SubmitJob(const Principal& caller, const v1::SubmitJobRequest& request,
                 const Callback<v1::SubmitJobResponse>& done);
  void SubmitJobs(const Principal& caller, const v1::SubmitJobsRequest& request,
                  const Callback<v1::SubmitJobsResponse>& done);

  Controller controller;
  Admission admission;
  Submissions submissions;
  Queries queries;
  Actions actions;
  FollowerContext context;
};

Result<std::unique_ptr<Service>> Service::Open(Loop& loop, Store& store, Backend& backend,
                                               const StoredState& stored, const v1::Config& config,
                                               const ServiceOptions& options) {
  auto parts = std::make_unique<Parts>(loop, store, backend, stored, options);
  BERTH_TRY(parts->controller.Recover(store, stored, config));
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() = default;

Result<> Service::Configure(const v1::Config& config) {
  return parts_->controller.Configure(config);
}

std::string Service::Problem() const { return parts_->controller.Problem(); }

uint64_t Service::UploadLimit() const { return parts_->controller.rules().upload_limit; }

const Rules& Service::rules() const { return parts_->controller.rules(); }

Journal& Service::journal() { return parts_->controller.jobs().journal(); }

Controller& Service::controller() { return parts_->controller; }

void Service::Parts::SubmitJob(const Principal& caller, const v1::SubmitJobRequest& request,
                               const Callback<v1::SubmitJobResponse>& done) {
  if (request.dry_run()) return submissions.DryRun(caller, request, done);
  v1::SubmitJobsRequest batch;
  *batch.add_jobs() = request.job();
  batch.set_idempotency_key(request.idempotency_key());
  *batch.mutable_submitter() = request.submitter();

  const auto answer = [done](v1::Job job, const std::vector<std::string>& remarks = {}) {
    v1::SubmitJobResponse response;
    for (const std::string& remark : remarks) response.mutable_explanation()->add_advice(remark);
    *response.mutable_job() = std::move(job);
    done(std::move(response));
  };
  submissions.Submit(caller, std::move(batch), /*is_batch=*/false,
                     Then(done, [this, caller, answer, done](Submissions::Accepted accepted) {
                       if (accepted.job) return answer(*std::move(accepted.job), accepted.remarks);
                       queries.GetJob(caller, accepted.first_job, Then(done, answer));
                     }));
}

void Service::Parts::SubmitJobs(const Principal& caller, const v1::SubmitJobsRequest& request,
                                const Callback<v1::SubmitJobsResponse>& done) {
  submissions.Submit(caller, request, /*is_batch=*/true,
                     Then(done, [done](const Submissions::Accepted& accepted) {
                       v1::SubmitJobsResponse response;
                       for (uint32_t i = 0; i < accepted.count; ++i) {
                         response.add_ids(accepted.first_job + i);
                       }
                       done(std::move(response));
                     }));
}

void Service::SubmitJob(const Principal& caller, const v1::SubmitJobRequest& request,
                        const Callback<v1::SubmitJobResponse>& done) {
  std::set<JobKey> awaited;
  AddDoubtfulAwaited(caller, request.job(), awaited);
  parts_->AfterChecks(caller, awaited, request, done, std::mem_fn(&Parts::SubmitJob));
}

void Service::SubmitJobs(const Principal& caller, const v1::SubmitJobsRequest& request,
                         const Callback<v1::SubmitJobsResponse>& done) {
  std::set<JobKey> awaited;
  for (const v1::JobSpec& spec : request.jobs()) AddDoubtfulAwaited(caller, spec, awaited);
  parts_->AfterChecks(caller, awaited, request, done, std::mem_fn(&Parts::SubmitJobs));
}

void Service::PutUpload(const Principal& caller, const v1::PutUploadRequest& request,
                        const Callback<v1::Upload>& done) {
  parts_->controller.uploads().Put(caller, request, done);
}

void Service::CancelJob(const Principal& caller, const v1::JobIndicesRequest& request,
                        const Callback<v1::Job>& done) {
  parts_->actions.Cancel(caller, request, done);
}

void Service::RequeueJob(const Principal& caller, const v1::JobIndicesRequest& request,
                         const Callback<v1::Job>& done) {
  parts_->actions.Requeue(caller, request, done);
}

void Service::HoldJob(const Principal& caller, const v1::JobRequest& request,
                      const Callback<v1::Job>& done) {
  parts_->actions.Hold(caller, request, done);
}

void Service::ReleaseJob(const Principal& caller, const v1::JobRequest& request,
                         const Callback<v1::Job>& done) {
  parts_->actions.Release(caller, request, done);
}

void Service::UpdateJob(const Principal& caller, const v1::UpdateJobRequest& request,
                        const Callback<v1::Job>& done) {
  parts_->actions.Update(caller, request, done);
}

void Service::GetJob(const Principal& caller, const v1::JobRequest& request,
                     const Callback<v1::Job>& done) {
  parts_->queries.GetJob(caller, JobKey::Of(request), done);
}

void Service::ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                       const Callback<v1::ListJobsResponse>& done) {
  parts_->queries.ListJobs(caller, request, done);
}

void Service::ExplainJob(const Principal& caller, const v1::JobRequest& request,
                         const Callback<v1::Explanation>& done) {
  parts_->queries.ExplainJob(caller, JobKey::Of(request), done);
}

void Service::ListNodes(const Principal& /*caller*/, const v1::ListNodesRequest& request,
                        const Callback<v1::ListNodesResponse>& done) {
  parts_->queries.ListNodes(request, done);
}

void Service::ListBookings(const Principal& caller, const v1::ListBookingsRequest& request,
                           const Callback<v1::ListBookingsResponse>& done) {
  parts_->queries.ListBookings(caller, request, done);
}

void Service::DrainNode(const Principal& caller, const v1::DrainNodeRequest& request,
                        const Callback<v1::Node>& done) {
  parts_->actions.Drain(caller, request, done);
}

void Service::ResumeNode(const Principal& caller, const v1::ResumeNodeRequest& request,
                         const Callback<v1::Node>& done) {
  parts_->actions.Resume(caller, request, done);
}

void Service::ListPools(const Principal& /*caller*/, const v1::ListPoolsRequest& /*request*/,
                        const Callback<v1::ListPoolsResponse>& done) {
  parts_->queries.ListPools(done);
}

void Service::ListQueues(const Principal& caller, const v1::ListQueuesRequest& /*request*/,
                         const Callback<v1::ListQueuesResponse>& done) {
  Controller& controller = parts_->controller;
  done(ToQueues(controller.scheduler().Queues(parts_->context.loop.Now()), controller.rules(),
                caller));
}

void Service::GetUsage(const Principal& caller, const v1::GetUsageRequest& request,
                       const Callback<v1::GetUsageResponse>& done) {
  parts_->queries.GetUsage(caller, request, done);
}

void Service::ListAudit(const Principal& caller, const v1::ListAuditRequest& request,
                        const Callback<v1::ListAuditResponse>& done) {
  const auto read = [this, caller, request, done] {
    ReadAudit(parts_->context.store, rules(), caller, request, parts_->context.loop.Now(), done);
  };
  // A refusal is answered before its entry is stored.
  journal().problem().empty() ? journal().WhenDurable(read) : read();
}

StreamPtr<v1::Job> Service::WaitJob(const Principal& caller, const v1::WaitJobRequest& request) {
  return FollowUntilEnded(parts_->context, caller, request);
}

StreamPtr<v1::LogChunk> Service::ReadLogs(const Principal& caller,
                                          const v1::ReadLogsRequest& request) {
  return FollowLogs(parts_->context, caller, request);
}

StreamPtr<v1::Event> Service::WatchEvents(const Principal& caller,
                                          const v1::WatchEventsRequest& request) {
  return FollowEvents(parts_->context, caller, request);
}

SessionPtr Service::OpenSession(const Principal& caller, const v1::SessionRequest& request) {
  Controller& controller = parts_->controller;
  const JobId id = request.has_index() ? controller.arrays().FindTask(request.id(), request.index())
                                       : request.id();
  return controller.sessions().Open(caller, controller.jobs(), id, request);
}

}  // namespace berth::control
