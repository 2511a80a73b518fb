#include "cli/follow.h"

#include <unistd.h>

#include <algorithm>

#include "cli/describe.h"
#include "cli/log_merger.h"
#include "cli/terminal.h"
#include "schema/job_rules.h"
#include "schema/json.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Long enough for a server to be upgraded, or its machine to restart.
constexpr auto kLongestOutage = std::chrono::minutes(15);

Result<> WriteStream(v1::LogChunk::Stream stream, std::string_view bytes) {
  return WriteAll(stream == v1::LogChunk::err ? STDERR_FILENO : STDOUT_FILENO, bytes);
}

// Nothing where output can pass through as it is.
std::optional<LogMerger> MergerFor(const v1::Job& job, const v1::ReadLogsRequest& request,
                                   bool label) {
  uint64_t replicas = 0;
  int roles = 0;
  for (const v1::Role& role : job.spec().roles()) {
    if (request.has_role() && request.role() != role.name()) continue;
    if (request.has_rank() && request.rank() >= role.replicas()) continue;
    replicas += request.has_rank() ? 1 : role.replicas();
    ++roles;
  }
  if (replicas == 1 && !label) return std::nullopt;
  const bool terminal = isatty(STDOUT_FILENO) == 1;
  return LogMerger(WriteStream,
                   !label && !terminal ? LogMerger::Label::kNone
                   : roles > 1         ? LogMerger::Label::kRoleAndRank
                                       : LogMerger::Label::kRank,
                   terminal && isatty(STDERR_FILENO) == 1);
}

// Tells the user what keeps a job from starting, each time that changes.
class WaitReporter {
 public:
  WaitReporter(const Client& client, uint64_t id, bool active)
      : client_(client), id_(id), due_(active ? Clock::now() + 500ms : Deadline::max()) {}

  Deadline due() const { return due_; }

  void Check() {
    v1::JobRequest request;
    request.set_id(id_);
    const auto why = client_.Another().Call<v1::Explanation>("ExplainJob", request, 5s);
    const Clock::duration waited = Clock::now() - since_;
    due_ = Clock::now() + std::clamp<Clock::duration>(waited / 4, 1s, 15s);
    if (!why) return;
    if (why->state() == v1::Job::running) Started();
    if (why->state() > v1::Job::running) due_ = Deadline::max();
    if (why->state() >= v1::Job::running) return;
    if (why->state() == v1::Job::starting && waited < 3s) return;
    const std::string cause = fmt::format("{} {}", static_cast<int>(why->state()), why->reason());
    if (std::exchange(said_, cause) != cause) Remark("job " + DescribeWait(*why));
  }

  void Started() {
    if (!std::exchange(said_, "").empty()) Remark(fmt::format("job {} has started", id_));
    due_ = Deadline::max();
  }

 private:
  const Client& client_;
  uint64_t id_;
  Deadline since_ = Clock::now();
  Deadline due_;
  std::string said_;
};

class LogCopier {
 public:
  LogCopier(Client& client, const v1::Job& job, v1::ReadLogsRequest request,
            const LogOptions& options)
      : client_(client),
        request_(std::move(request)),
        options_(options),
        merger_(MergerFor(job, request_, options.label)),
        reporter_(client, job.id(), request_.follow()) {}

  Result<> Copy() {
    Result<> outcome = ReadStream();
    while (!outcome && !output_failed_ && request_.follow() &&
           retry_.After(outcome.error(), options_.wake_fd)) {
      Attend();
      outcome = ReadStream();
    }
    if (merger_ && !output_failed_) BERTH_TRY(merger_->Finish());
    return outcome;
  }

 private:
  Result<> ReadStream() {
    BERTH_TRY(client_.Send("ReadLogs", request_));
    const Deadline opened = Clock::now();
    v1::LogChunk chunk;
    while (true) {
      const auto arrival = client_.Next(chunk, reporter_.due(), options_.wake_fd);
      // A stream that lasted shows that the server was back, even if the job said nothing.
      if (arrival || Clock::now() - opened > 5s) retry_.Succeeded();
      if (!arrival) return std::unexpected(arrival.error());
      if (*arrival == Client::Arrival::kEnd) return {};
      if (*arrival == Client::Arrival::kNothingYet) {
        Attend();
        if (Clock::now() >= reporter_.due()) reporter_.Check();
        continue;
      }
      reporter_.Started();
      request_.set_after(chunk.sequence());
      const Result<> written = Write(chunk);
      output_failed_ = !written;
      if (output_failed_) return written;
    }
  }

  void Attend() const {
    if (options_.on_wake && AwaitInput(options_.wake_fd, Clock::now())) options_.on_wake();
  }

  Result<> Write(const v1::LogChunk& chunk) {
    if (options_.json) return WriteAll(STDOUT_FILENO, schema::ToJson(chunk) + "\n");
    if (attempt_ && chunk.attempt() > *attempt_) {
      if (merger_) BERTH_TRY(merger_->Finish());
      Remark(fmt::format("job {} started again, as attempt {}", request_.id(), chunk.attempt()));
    }
    attempt_ = std::max(attempt_.value_or(0), chunk.attempt());
    return merger_ ? merger_->Add(chunk) : WriteStream(chunk.stream(), chunk.data());
  }

  Client& client_;
  v1::ReadLogsRequest request_;
  const LogOptions& options_;
  std::optional<LogMerger> merger_;
  WaitReporter reporter_;
  Retry retry_{kLongestOutage};
  std::optional<uint32_t> attempt_;
  bool output_failed_ = false;
};

}  // namespace

Result<> CopyLogs(Client& client, const v1::Job& job, v1::ReadLogsRequest request,
                  const LogOptions& options) {
  return LogCopier(client, job, std::move(request), options).Copy();
}

Result<v1::Job> AwaitEnd(Client& client, uint64_t id, Deadline deadline) {
  v1::WaitJobRequest request;
  request.set_id(id);
  Retry retry(kLongestOutage);
  while (true) {
    // Proxies cut requests that are silent for a minute.
    const auto turn = std::chrono::ceil<std::chrono::milliseconds>(
        std::clamp<Clock::duration>(deadline - Clock::now(), 1ms, 50s));
    request.set_timeout(fmt::format("{}ms", turn.count()));
    auto job = client.Call<v1::Job>("WaitJob", request);
    if (Clock::now() >= deadline) return job;
    if (job ? schema::HasEnded(job->state()) : !retry.After(job.error())) return job;
    if (job) retry.Succeeded();
  }
}

int ReportEnd(const v1::Job& job) {
  if (job.state() != v1::Job::succeeded) Remark(DescribeOutcome(job));
  return job.has_exit_code() ? job.exit_code() : schema::kExitBerthFailed;
}

}  // namespace berth::cli
