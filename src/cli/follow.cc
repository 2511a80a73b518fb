#include "cli/follow.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "cli/log_merger.h"
#include "cli/terminal.h"
#include "schema/json.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""s;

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
  if (replicas == 1 && !label && !job.has_array()) return std::nullopt;
  const bool terminal = isatty(STDOUT_FILENO) == 1;
  return LogMerger(WriteStream,
                   {.index = job.has_array(),
                    .role = (label || terminal) && roles > 1,
                    .rank = label || (terminal && replicas > 1)},
                   terminal && isatty(STDERR_FILENO) == 1);
}

class LogCopier {
 public:
  LogCopier(Client& client, const v1::Job& job, v1::ReadLogsRequest request, Narrator& narrator,
            const LogOptions& options)
      : client_(client),
        name_(JobName::Of(job)),
        request_(std::move(request)),
        options_(options),
        merger_(MergerFor(job, request_, options.label)),
        narrator_(narrator),
        is_array_(job.has_array()) {}

  Result<> Copy() {
    Result<> outcome = ReadStream();
    while (!outcome && !output_failed_ && (request_.follow() || client_.epoch() > 0) &&
           retry_.After(outcome.error(), options_.interrupt.fd)) {
      options_.interrupt.Attend();
      outcome = Resume();
    }
    if (merger_ && !output_failed_) BERTH_TRY(merger_->Finish());
    return outcome;
  }

 private:
  Result<> Resume() {
    BERTH_TRY(LookAgain(client_, name_));
    return ReadStream();
  }

  Result<> ReadStream() {
    BERTH_TRY(client_.Send("ReadLogs", request_));
    const Deadline opened = Clock::now();
    v1::LogChunk chunk;
    while (true) {
      const Deadline due = request_.follow() ? narrator_.due() : Deadline::max();
      const auto arrival = client_.Next(chunk, due, options_.interrupt.fd);
      // A stream that lasted shows that the server was back, even if the job said nothing.
      if (arrival || Clock::now() - opened > 5s) retry_.Succeeded();
      if (!arrival) return std::unexpected(arrival.error());
      if (*arrival == Client::Arrival::kEnd) return {};
      if (*arrival == Client::Arrival::kNothingYet) {
        options_.interrupt.Attend();
        if (Clock::now() >= due) narrator_.Check();
        continue;
      }
      request_.set_after(chunk.sequence());
      const Result<> written = Write(chunk);
      output_failed_ = !written;
      if (output_failed_) return written;
    }
  }

  Result<> Write(const v1::LogChunk& chunk) {
    if (merger_ && !is_array_ && chunk.attempt() > attempt_) BERTH_TRY(merger_->Finish());
    attempt_ = std::max(attempt_, chunk.attempt());
    narrator_.BeforeShowing(chunk);
    if (options_.json) return WriteAll(STDOUT_FILENO, schema::ToJson(chunk) + "\n");
    if (chunk.role().empty()) return TellOfGap(chunk);
    return merger_ ? merger_->Add(chunk) : WriteStream(chunk.stream(), chunk.data());
  }

  Result<> TellOfGap(const v1::LogChunk& notice) {
    if (merger_) BERTH_TRY(merger_->Finish());
    const std::string task = notice.has_index() ? fmt::format("task {}: ", notice.index()) : "";
    return WriteAll(STDERR_FILENO,
                    fmt::format("\nberth: {}{}\n", task, Printable(Trim(notice.data()))));
  }

  Client& client_;
  JobName name_;
  v1::ReadLogsRequest request_;
  const LogOptions& options_;
  std::optional<LogMerger> merger_;
  Narrator& narrator_;
  bool is_array_;
  Retry retry_{request_.follow() ? Clock::duration(kLongestOutage) : kLongestTakeover};
  uint32_t attempt_ = 0;
  bool output_failed_ = false;
};

}  // namespace

Result<> CopyLogs(Client& client, const v1::Job& job, v1::ReadLogsRequest request,
                  Narrator& narrator, const LogOptions& options) {
  return LogCopier(client, job, std::move(request), narrator, options).Copy();
}

}  // namespace berth::cli
