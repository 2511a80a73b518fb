#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <map>

#include "base/check.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/follow.h"
#include "cli/interrupts.h"
#include "cli/join.h"
#include "cli/sbatch_lookup.h"
#include "cli/submission.h"
#include "cli/sync.h"
#include "cli/table.h"
#include "cli/verbs.h"

namespace berth::cli {
namespace {

constexpr auto kLongestRetry = std::chrono::seconds(30);

std::string RandomKey() {
  std::array<uint64_t, 2> bits{};
  BERTH_CHECK(getrandom(bits.data(), sizeof(bits), 0) == sizeof(bits));
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

Result<v1::Submitter> OwnSubmitter() {
  v1::Submitter submitter;
  std::error_code error;
  submitter.set_workdir(EscapeRawBytes(std::filesystem::current_path(error).native()));
  if (error) return Invalid("cannot find the current folder: {}", error.message());
  for (const std::string& entry : OwnEnvironment()) {
    // An operator's shell may hold it, and its password gives all rights over the server.
    if (!entry.starts_with("BERTH_DATABASE=")) submitter.add_env(EscapeRawBytes(entry));
  }
  submitter.set_umask(umask(0));
  umask(submitter.umask());
  return submitter;
}

// Repeats the request while its fate is unknown. Its key keeps that from making a second job.
template <typename Response, typename Request>
Result<Response> Deliver(const Invocation& invocation, Client& client, std::string_view method,
                         Request& request, bool with_environment = true) {
  const std::string key =
      invocation.Has("idempotency-key") ? invocation.Get("idempotency-key") : RandomKey();
  if (key.empty()) return Misuse("--idempotency-key is empty");
  request.set_idempotency_key(EscapeRawBytes(key));
  if (client.folder() != nullptr) {
    BERTH_ASSIGN(*request.mutable_submitter(), OwnSubmitter());
    if (!with_environment) request.mutable_submitter()->clear_env();
  }
  for (Retry retry(kLongestRetry);;) {
    auto response = client.Call<Response>(method, request);
    if (response || client.was_refused()) return response;
    if (retry.After(response.error())) continue;
    return Fail(response.error().code,
                "{}\nThe job may have been submitted. To be sure of exactly one, repeat the "
                "command with --idempotency-key {}",
                response.error().message, key);
  }
}

// Tasks that no one node could hold are spread over as few as can, as Slurm would spread them.
Result<v1::SubmitJobResponse> SubmitOrSpread(const Invocation& invocation, Client& client,
                                             const Submission& submission, size_t index,
                                             const v1::JobSpec& added) {
  v1::SubmitJobRequest request;
  *request.mutable_job() = submission.jobs()[index];
  request.mutable_job()->MergeFrom(added);
  request.set_dry_run(invocation.Has("dry-run"));
  auto response = Deliver<v1::SubmitJobResponse>(invocation, client, "SubmitJob", request,
                                                 submission.sbatch().inherits_environment);
  const auto is_too_large = [&client](const Result<v1::SubmitJobResponse>& answer) {
    return !answer && client.was_refused() && answer.error().code == ErrorCode::kRefused &&
           answer.error().field.empty();
  };
  const std::optional<Submission> wider =
      is_too_large(response) ? submission.Spread() : std::nullopt;
  if (!wider) return response;
  auto spread = SubmitOrSpread(invocation, client, *wider, index, added);
  return is_too_large(spread) ? response : spread;
}

Result<v1::SubmitJobResponse> SubmitOne(const Invocation& invocation, Client& client,
                                        const Submission& submission, size_t index) {
  for (const std::string& warning : submission.sbatch().warnings) Remark("warning: " + warning);
  const auto added = LookUpDirectives(client, submission.sbatch(), submission.jobs()[index]);
  if (!added) return std::unexpected(submission.Locate(added.error(), index));
  auto response = SubmitOrSpread(invocation, client, submission, index, *added);
  if (response && !invocation.Has("dry-run")) {
    for (const std::string& remark : response->explanation().advice()) Remark(remark);
  }
  if (response) {
    for (const std::string& warning : response->job().warnings()) Remark("warning: " + warning);
  }
  if (response || !client.was_refused()) return response;
  return std::unexpected(submission.Locate(std::move(response).error(), index));
}

Result<int> SubmitBatch(const Invocation& invocation, Client& client,
                        const Submission& submission) {
  v1::SubmitJobsRequest request;
  request.mutable_jobs()->Add(submission.jobs().begin(), submission.jobs().end());
  const auto response = Deliver<v1::SubmitJobsResponse>(invocation, client, "SubmitJobs", request);
  if (!response) {
    return std::unexpected(client.was_refused() ? submission.Locate(response.error())
                                                : response.error());
  }
  Remark("submitted " + Count(response->ids_size(), "job"));
  if (invocation.WantsJson()) return PrintJson(*response);
  std::string lines;
  for (const uint64_t id : response->ids()) lines += fmt::format("{}\n", id);
  return Print(lines);
}

std::string DescribeSize(const v1::Job& job) {
  if (!job.has_array()) return DescribeTotals(job.totals());
  int64_t tasks = 0;
  for (const auto& [state, indices] : IndicesByState(job.array())) tasks += indices->count();
  return fmt::format("{}, each of {}", Count(tasks, "task"), DescribeTotals(job.totals()));
}

std::string DescribeDryRun(const v1::SubmitJobResponse& response) {
  const v1::Job& job = response.job();
  const std::string text = Printable(fmt::format("{} would be accepted in queue {}: {}.",
                                                 job.name(), job.queue(), DescribeSize(job)));
  if (response.placement().empty()) {
    return text + "\n" + PrintableLines(DescribeWait(response.explanation()));
  }
  Table table({"ROLE", "RANK", "NODE", "POOL", "GPUS"});
  for (const v1::Replica& replica : response.placement()) {
    table.Add({job.spec().roles_size() > 1 ? replica.role() : "", std::to_string(replica.rank()),
               replica.node(), replica.pool(), DescribeDevices(replica)});
  }
  return fmt::format("{}\nIt would start now:\n{}", text, table.Text());
}

Result<int> DryRun(const Invocation& invocation, Client& client, const Submission& submission) {
  for (size_t i = 0; i < submission.jobs().size(); ++i) {
    BERTH_ASSIGN(const auto response, SubmitOne(invocation, client, submission, i));
    BERTH_TRY(invocation.WantsJson() ? PrintJson(response) : Print(DescribeDryRun(response)));
  }
  return 0;
}

// Also uploads the folders that the jobs sync, each once.
Result<Client> ConnectToSubmit(const Invocation& invocation, Submission& submission) {
  BERTH_ASSIGN(Client client, Client::For(invocation, StartServer::kAlways));
  BERTH_TRY(client.Connect());
  std::map<std::string, std::string> uploads;
  for (size_t i = 0; i < submission.jobs().size(); ++i) {
    const v1::JobSpec& job = submission.jobs()[i];
    if (!job.has_sync() || job.has_upload()) continue;
    std::string& upload = uploads[job.sync()];
    if (upload.empty()) {
      BERTH_ASSIGN(upload,
                   SyncFolder(client, RestoreRawBytes(job.sync()), invocation.Has("dry-run")));
    }
    if (!invocation.Has("dry-run")) submission.SetUpload(i, upload);
  }
  return client;
}

void CancelOnInterrupt(const Client& client, uint64_t id, int interrupt_fd) {
  eventfd_t count = 0;
  eventfd_read(interrupt_fd, &count);
  Remark(fmt::format("cancelling job {}; press Ctrl-C again to stop waiting for it", id));
  v1::JobIndicesRequest request;
  request.set_id(id);
  Client canceller = client.Another();
  for (Retry retry(kLongestRetry);;) {
    const auto job = canceller.Call<v1::Job>("CancelJob", request);
    if (job) return;
    if (!retry.After(job.error())) {
      Remark(fmt::format("job {} is not cancelled: {}", id, job.error().message));
      return;
    }
  }
}

void MentionUnreadInput() {
  int bytes = 0;
  if (isatty(STDIN_FILENO) == 1 || ioctl(STDIN_FILENO, FIONREAD, &bytes) != 0 || bytes <= 0) return;
  Remark("the job does not get this standard input: pass it on with -i, or add </dev/null");
}

// A keyboard needs the session's output, which comes at once. All others get the stored output,
// which is complete.
Result<int> Follow(const Invocation& invocation, Client& client, const v1::Job& job,
                   int interrupt_fd) {
  const Interrupt interrupt{interrupt_fd,
                            [&] { CancelOnInterrupt(client, job.id(), interrupt_fd); }};
  const v1::JobSpec& spec = job.spec();
  Narrator narrator(client, job, 0);
  if (spec.stdin() && spec.tty() && isatty(STDIN_FILENO) == 1) {
    BERTH_ASSIGN(const std::optional<v1::Job> ended, JoinJob(client, job, narrator, interrupt));
    return ended ? ReportEnd(*ended) : 0;
  }
  if (!spec.stdin()) MentionUnreadInput();
  const Subscription feeding = spec.stdin() || spec.tty() ? FeedJob(client, job) : nullptr;
  v1::ReadLogsRequest request;
  request.set_id(job.id());
  request.set_follow(true);
  BERTH_TRY(CopyLogs(client, job, request, narrator,
                     {.label = invocation.Has("label"), .interrupt = interrupt}));
  BERTH_ASSIGN(const v1::Job ended, Await(client, JobName::Of(job)));
  narrator.Observe(ended);
  return ReportEnd(ended);
}

}  // namespace

Result<int> Submit(const Invocation& invocation) {
  BERTH_ASSIGN(Submission submission, Submission::From(invocation));
  BERTH_ASSIGN(Client client, ConnectToSubmit(invocation, submission));
  if (invocation.Has("dry-run")) return DryRun(invocation, client, submission);
  if (submission.jobs().size() > 1) return SubmitBatch(invocation, client, submission);
  BERTH_ASSIGN(const auto response, SubmitOne(invocation, client, submission, 0));
  const v1::Job& job = response.job();
  Remark(fmt::format("job {} in queue {}: {}", job.id(), job.queue(), DescribeSize(job)));

  return invocation.WantsJson() ? PrintJson(job) : Print(fmt::format("{}\n", job.id()));
}

Result<int> Run(const Invocation& invocation) {
  BERTH_ASSIGN(Submission submission, Submission::From(invocation));
  if (submission.jobs().size() > 1) {
    return Misuse("run follows one job, and the file has {}: use `berth submit`",
                  submission.jobs().size());
  }
  BERTH_ASSIGN(Client client, ConnectToSubmit(invocation, submission));
  if (invocation.Has("dry-run")) return DryRun(invocation, client, submission);
  const int interrupt_fd = CatchInterrupts();
  // So that a closed pipe is reported, with the number of the job that is left behind.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  BERTH_ASSIGN(const auto response, SubmitOne(invocation, client, submission, 0));
  auto code = Follow(invocation, client, response.job(), interrupt_fd);
  if (code) {
    PassOnCtrlC();
  } else if (code.error().code != ErrorCode::kNotFound) {
    code.error().message += '\n' + HowToReturn(response.job());
  }
  return code;
}

}  // namespace berth::cli
