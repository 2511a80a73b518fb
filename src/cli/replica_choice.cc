#include "cli/replica_choice.h"

#include "cli/describe.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

Result<> CheckNotEnded(const v1::Job& job) {
  if (!schema::HasEnded(job.state())) return {};
  return Fail(ErrorCode::kRefused, "{}\nOnly a job that runs can be reached.",
              DescribeOutcome(job));
}

}  // namespace

Result<ReplicaChoice> ReplicaChoice::From(const Invocation& invocation) {
  BERTH_ASSIGN(JobName name, NameIn(invocation, invocation.operands[0]));
  v1::SessionRequest place;
  for (const char* flag : {"role", "rank"}) BERTH_TRY(invocation.Fill(flag, place));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(v1::Job job, client.Call<v1::Job>("GetJob", name.As()));
  name.submit_time = JobName::Of(job).submit_time;
  WantedReplica wanted{name, place.role(), place.rank()};
  BERTH_TRY(wanted.CheckIn(job));
  BERTH_TRY(CheckNotEnded(job));
  return ReplicaChoice{std::move(client), std::move(wanted), std::move(job)};
}

Result<> ReplicaChoice::AwaitStart() {
  const v1::Replica* replica = wanted.In(job);
  if (replica != nullptr && replica->state() != v1::Replica::starting) return {};
  Narrator narrator(client, job);
  BERTH_ASSIGN(job, AwaitReplica(client, wanted, &narrator));
  return CheckNotEnded(job);
}

v1::SessionRequest RequestFor(const WantedReplica& wanted) {
  auto request = wanted.job.As<v1::SessionRequest>();
  request.set_role(wanted.role);
  request.set_rank(wanted.rank);
  return request;
}

}  // namespace berth::cli
