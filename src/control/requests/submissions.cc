#include "control/requests/submissions.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <utility>

#include "base/then.h"
#include "control/attempts/placements.h"
#include "control/audit.h"
#include "control/explain/explanations.h"
#include "control/requests/visibility.h"
#include "control/views.h"
#include "schema/batch_size.h"

namespace berth::control {
namespace {

constexpr size_t kLongestKey = 256;

// FNV-1a of the jobs alone: a retry may well come from a shell with another environment.
uint64_t Fingerprint(const v1::SubmitJobsRequest& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    for (const v1::JobSpec& job : request.jobs()) {
      coded.WriteVarint64(job.ByteSizeLong());
      job.SerializeWithCachedSizes(&coded);
    }
  }
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

Result<Submissions::Accepted> Repeat(const internal::SubmissionRecord& earlier,
                                     const v1::SubmitJobsRequest& request) {
  if (earlier.fingerprint() == Fingerprint(request)) {
    return Submissions::Accepted{earlier.first_job(), earlier.job_count()};
  }
  return Fail(ErrorCode::kConflict,
              "this idempotency key made job {}, from a different request: use a new key",
              earlier.first_job());
}

// One entry for each run of jobs in one queue. They take the numbers after the last job's.
void AuditSubmission(Journal& journal, const Admission::Occasion& occasion, bool is_batch,
                     const std::vector<internal::JobDefinition>& admitted) {
  for (size_t first = 0, end = 0; first < admitted.size(); first = end) {
    const v1::JobSpec& spec = admitted[first].spec();
    while (end < admitted.size() && admitted[end].spec().queue() == spec.queue()) ++end;
    const bool tells_priority = end == first + 1 && spec.priority() != 0;
    Audit(journal, occasion.owner,
          {.method = is_batch ? "SubmitJobs" : "SubmitJob",
           .detail = tells_priority ? fmt::format("priority {}", spec.priority()) : "",
           .queue = spec.queue(),
           .job = occasion.last_job + first + 1,
           .last_job = occasion.last_job + end},
          occasion.now);
  }
}

}  // namespace

Submissions::Submissions(Loop& loop, Store& store, Controller& controller,
                         const Admission& admission)
    : loop_(loop), store_(store), controller_(controller), admission_(admission) {}

void Submissions::Submit(const Principal& caller, v1::SubmitJobsRequest request, bool is_batch,
                         Callback<Accepted> done) {
  if (request.jobs().empty()) return done(Invalid("the batch is empty: give at least one job"));
  if (const Result<> fits = schema::CheckBatchSize(request); !fits) {
    return done(std::unexpected(fits.error()));
  }
  if (request.idempotency_key().size() > kLongestKey) {
    return done(Invalid("the idempotency key is over {} bytes: use a shorter one", kLongestKey));
  }
  const Key key(caller.name, request.idempotency_key());
  const auto pending =
      std::make_shared<const Pending>(caller, std::move(request), is_batch, std::move(done));
  if (key.second.empty()) return Accept(pending, pending->done);
  std::deque<PendingPtr>& line = turns_[key];
  line.push_back(pending);
  if (line.size() == 1) TakeTurn(key);
}

void Submissions::DryRun(const Principal& caller, const v1::SubmitJobRequest& request,
                         const Callback<v1::SubmitJobResponse>& done) {
  controller_.WhenNodesKnown(Then(done, [this, caller, request, done] {
    const Result<JobRecord> job = admission_.Admit(
        request.job(), {caller, request.submitter(), loop_.Now(), controller_.jobs().last_job()});
    if (!job) return done(std::unexpected(job.error()));
    const Result<> has_room =
        admission_.CheckRoomToWait(caller.name, CountTasks(job->definition.spec()));
    if (!has_room) return done(std::unexpected(has_room.error()));
    core::DryRun run = controller_.scheduler().Try(controller_.RequestFor(*job), loop_.Now());
    AllowForGrace(controller_.attempts().LongestStop(), run.explanation);
    AllowForCap(controller_.rules(), *job, run.explanation.remedies);
    HideUnseen(caller, controller_.jobs(), run.explanation);
    HideUnseen(caller, controller_.jobs(), run.victims);
    v1::SubmitJobResponse response;
    *response.mutable_job() = ToFullJob(*job);
    if (run.replicas.empty()) {
      *response.mutable_explanation() = ExplainDryRun(
          *job, run, FindPoolWait(controller_, *job, run.explanation.obstacle), loop_.Now());
    } else {
      *response.mutable_placement() = ToReplicas(job->definition, run.replicas);
      controller_.nodes().Describe(*response.mutable_placement());
    }
    if (!job->definition.dependencies().empty()) {
      response.mutable_explanation()->add_advice(
          "That leaves out its wait for the jobs that it comes after.");
    }
    done(std::move(response));
  }));
}

void Submissions::TakeTurn(const Key& key) {
  const PendingPtr pending = turns_.at(key).front();
  const Callback<Accepted> done = [this, key, pending](Result<Accepted> accepted) {
    const auto line = turns_.find(key);
    line->second.pop_front();
    if (line->second.empty()) {
      turns_.erase(line);
    } else {
      TakeTurn(key);
    }
    pending->done(std::move(accepted));
  };
  store_.ReadSubmission(
      key.first, key.second,
      Then(done, [this, pending, done](const std::optional<internal::SubmissionRecord>& earlier) {
        if (earlier) return done(Repeat(*earlier, pending->request));
        Accept(pending, done);
      }));
}

void Submissions::Accept(const PendingPtr& pending, const Callback<Accepted>& done) {
  const auto record = [this, pending, done](const UploadSizes& uploads) {
    Result<Accepted> accepted = Record(*pending, uploads);
    if (!accepted) return done(std::move(accepted));
    controller_.jobs().journal().WhenDurable(
        [done, accepted = std::move(accepted)]() mutable { done(std::move(accepted)); });
  };
  controller_.WhenNodesKnown(Then(done, [this, pending, done, record] {
    std::set<std::string> ids;
    for (const v1::JobSpec& spec : pending->request.jobs()) {
      if (spec.has_upload()) ids.insert(spec.upload());
    }
    controller_.uploads().FindComplete(pending->caller.name, std::move(ids), Then(done, record));
  }));
}

Result<Submissions::Accepted> Submissions::Record(const Pending& pending,
                                                  const UploadSizes& uploads) {
  Journal& journal = controller_.jobs().journal();
  if (!journal.problem().empty()) {
    return Fail(ErrorCode::kUnavailable, "the server takes no new jobs now: {}", journal.problem());
  }
  const v1::SubmitJobsRequest& request = pending.request;
  const Admission::Occasion occasion{pending.caller, request.submitter(), loop_.Now(),
                                     controller_.jobs().last_job(), &uploads};
  std::vector<internal::JobDefinition> admitted;
  uint64_t tasks = 0;
  for (const v1::JobSpec& spec : request.jobs()) {
    const std::string field = pending.is_batch ? fmt::format("jobs[{}]", admitted.size()) : "";
    BERTH_ASSIGN(JobRecord job, InField(field, admission_.Admit(spec, occasion)));
    tasks += CountTasks(job.definition.spec());
    admitted.push_back(std::move(job.definition));
  }
  BERTH_TRY(admission_.CheckRoomToWait(pending.caller.name, tasks));
  AuditSubmission(journal, occasion, pending.is_batch, admitted);

  Accepted accepted;
  for (internal::JobDefinition& definition : admitted) {
    controller_.jobs().PackIfMany();
    const JobRecord& job = controller_.Submit(std::move(definition));
    if (accepted.count++ > 0) continue;
    accepted.first_job = job.id;
    accepted.job = ToFullJob(job);
    if (!pending.is_batch) accepted.remarks = admission_.Remarks(job);
  }
  if (!request.idempotency_key().empty()) {
    SubmissionRow row{pending.caller.name, request.idempotency_key()};
    row.record.set_fingerprint(Fingerprint(request));
    row.record.set_first_job(accepted.first_job);
    row.record.set_job_count(accepted.count);
    journal.Changes().submissions.push_back(std::move(row));
  }
  return accepted;
}

}  // namespace berth::control
