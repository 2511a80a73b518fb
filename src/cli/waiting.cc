#include "cli/waiting.h"

#include <algorithm>

#include "base/text.h"
#include "cli/describe.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

Result<v1::Job> WaitOnce(Client& client, const JobName& name, Until until, Clock::duration time) {
  auto request = name.As<v1::WaitJobRequest>();
  request.set_ready(until == Until::kReady);
  request.set_timeout(
      fmt::format("{}ms", std::chrono::ceil<std::chrono::milliseconds>(time).count()));
  BERTH_ASSIGN(v1::Job job, client.Call<v1::Job>("WaitJob", request));
  BERTH_TRY(name.CheckIs(job));
  return job;
}

}  // namespace

bool Interrupt::Attend() const {
  if (fd < 0 || !AwaitInput(fd, Clock::now())) return true;
  if (handle) handle();
  return handle != nullptr;
}

Result<v1::Job> LookAgain(Client& client, const JobName& name) {
  BERTH_ASSIGN(v1::Job job, client.Call<v1::Job>("GetJob", name.As()));
  BERTH_TRY(name.CheckIs(job));
  return job;
}

Result<v1::Job> Await(Client& client, const JobName& name, Until until, Deadline deadline) {
  for (Retry retry(kLongestOutage);;) {
    // Proxies cut requests that are silent for a minute.
    auto job = WaitOnce(client, name, until,
                        std::clamp<Clock::duration>(deadline - Clock::now(), 1ms, 50s));
    if (Clock::now() >= deadline) {
      // A takeover that spans the deadline is no failure: the next leader knows how things stand.
      const bool was_cut =
          !job && job.error().code == ErrorCode::kUnavailable && client.epoch() > 0;
      return was_cut ? LookAgain(client, name) : job;
    }
    if (job ? schema::HasEnded(job->state()) || (until == Until::kReady && job->ready())
            : !retry.After(job.error())) {
      return job;
    }
    if (job) retry.Succeeded();
  }
}

const v1::Replica* WantedReplica::In(const v1::Job& view) const {
  if (view.state() > v1::Job::running || view.attempts_size() <= first_attempt) return nullptr;
  for (const v1::Replica& replica : view.ranks()) {
    if (replica.rank() == rank && (role.empty() || replica.role() == role)) return &replica;
  }
  return nullptr;
}

Result<> WantedReplica::CheckIn(const v1::Job& view) const {
  if (view.has_array()) {
    return Invalid("job {0} is an array: name one of its tasks, as in {0}_7", view.id());
  }
  std::vector<std::string> names;
  for (const v1::Role& candidate : view.spec().roles()) {
    names.push_back(candidate.name());
    if (!role.empty() && candidate.name() != role) continue;
    if (rank < candidate.replicas()) return {};
    return Invalid("job {} has no rank {}{}: its last is {}", job.Text(), rank,
                   view.spec().roles_size() > 1 ? " of " + candidate.name() : "",
                   candidate.replicas() - 1);
  }
  return Invalid("job {} has no role \"{}\", only {}", job.Text(), role, Enumerate(names));
}

Result<v1::Job> AwaitReplica(Client& client, const WantedReplica& wanted, Narrator* narrator,
                             const Interrupt& interrupt) {
  // A replica may run long before its job is ready, so this also looks in between.
  Until until = Until::kReady;
  Clock::duration turn = 1ms;
  for (Retry retry(kLongestOutage); interrupt.Attend();) {
    auto job = WaitOnce(client, wanted.job, until, turn);
    if (!job) {
      if (!retry.After(job.error(), interrupt.fd)) return job;
      continue;
    }
    retry.Succeeded();
    if (narrator != nullptr) narrator->Observe(*job);
    const v1::Replica* replica = wanted.In(*job);
    if (schema::HasEnded(job->state()) ||
        (replica != nullptr && replica->state() != v1::Replica::starting)) {
      return job;
    }
    until = job->ready() ? Until::kEnded : Until::kReady;
    turn = std::clamp<Clock::duration>(turn * 2, 50ms, 1s);
  }
  return Fail(ErrorCode::kRefused, "no longer waiting for job {}", wanted.job.Text());
}

int ReportEnd(const v1::Job& job) {
  if (job.state() != v1::Job::succeeded) Remark(DescribeOutcome(job));
  return job.has_exit_code() ? job.exit_code() : schema::kExitBerthFailed;
}

}  // namespace berth::cli
