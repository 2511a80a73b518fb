#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/check.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/follow.h"
#include "cli/submission.h"
#include "cli/table.h"
#include "cli/verbs.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

constexpr auto kLongestRetry = std::chrono::seconds(30);

// Becomes readable at the first Ctrl-C.
int interrupt_fd = -1;
volatile std::sig_atomic_t was_interrupted = 0;
// The signal came from the terminal.
volatile std::sig_atomic_t was_typed = 0;

// A shell that shares the terminal leaves its loop or script only if the command dies of the
// Ctrl-C. It then reports 130 itself. A session's leader has no such shell.
void PassOnCtrlC() {
  if (was_typed == 0 || getsid(0) == getpid()) return;
  std::ignore = std::signal(SIGINT, SIG_DFL);
  std::ignore = std::raise(SIGINT);
}

extern "C" void OnInterrupt(int /*number*/, siginfo_t* origin, void* /*context*/) {
  if (origin->si_code == SI_KERNEL) was_typed = 1;
  if (was_interrupted != 0) {
    constexpr std::string_view kLeaving = "berth: not waiting for the job: `berth ls` shows it\n";
    std::ignore = write(STDERR_FILENO, kLeaving.data(), kLeaving.size());
    PassOnCtrlC();
    _exit(schema::kExitCancelled);
  }
  was_interrupted = 1;
  const uint64_t one = 1;
  std::ignore = write(interrupt_fd, &one, sizeof(one));
}

// Not SIGHUP, which is a lost connection.
void CatchInterrupts() {
  interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    action.sa_sigaction = OnInterrupt;
    action.sa_flags = SA_RESTART | SA_SIGINFO | SA_NODEFER;
    sigaction(number, &action, nullptr);
  }
}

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
  for (const std::string& entry : OwnEnvironment()) submitter.add_env(EscapeRawBytes(entry));
  submitter.set_umask(umask(0));
  umask(submitter.umask());
  return submitter;
}

// Repeats the request while its fate is unknown. Its key keeps that from making a second job.
template <typename Response, typename Request>
Result<Response> Deliver(const Invocation& invocation, Client& client, std::string_view method,
                         Request& request) {
  const std::string key =
      invocation.Has("idempotency-key") ? invocation.Get("idempotency-key") : RandomKey();
  if (key.empty()) return Misuse("--idempotency-key is empty");
  request.set_idempotency_key(EscapeRawBytes(key));
  if (client.folder() != nullptr) {
    BERTH_ASSIGN(*request.mutable_submitter(), OwnSubmitter());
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

Result<v1::SubmitJobResponse> SubmitOne(const Invocation& invocation, Client& client,
                                        const Submission& submission, size_t index) {
  v1::SubmitJobRequest request;
  *request.mutable_job() = submission.jobs()[index];
  request.set_dry_run(invocation.Has("dry-run"));
  auto response = Deliver<v1::SubmitJobResponse>(invocation, client, "SubmitJob", request);
  if (response && !request.dry_run()) {
    for (const std::string& remark : response->explanation().advice()) Remark(remark);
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

std::string DescribeDryRun(const v1::SubmitJobResponse& response) {
  const v1::Job& job = response.job();
  const std::string text =
      Printable(fmt::format("{} would be accepted in queue {}: {}.", job.name(), job.queue(),
                            DescribeTotals(job.totals())));
  if (response.placement().empty()) {
    return text + "\n" + PrintableLines(DescribeWait(response.explanation()));
  }
  Table table({"ROLE", "RANK", "NODE", "GPUS"});
  for (const v1::Replica& replica : response.placement()) {
    table.Add({job.spec().roles_size() > 1 ? replica.role() : "", std::to_string(replica.rank()),
               replica.node(), DescribeDevices(replica)});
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

Result<Client> ConnectToSubmit(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation, StartServer::kAlways));
  BERTH_TRY(client.Connect());
  return client;
}

void CancelOnInterrupt(const Client& client, uint64_t id) {
  eventfd_t count = 0;
  eventfd_read(interrupt_fd, &count);
  Remark(fmt::format("cancelling job {}; press Ctrl-C again to stop waiting for it", id));
  v1::JobRequest request;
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
  Remark("the job does not get this standard input: let it read a file, or add </dev/null");
}

Result<int> Attach(const Invocation& invocation, Client& client, const v1::Job& job) {
  v1::ReadLogsRequest request;
  request.set_id(job.id());
  request.set_follow(true);
  BERTH_TRY(CopyLogs(client, job, request,
                     {.label = invocation.Has("label"), .wake_fd = interrupt_fd, .on_wake = [&] {
                        CancelOnInterrupt(client, job.id());
                      }}));
  BERTH_ASSIGN(const v1::Job ended, AwaitEnd(client, job.id()));
  return ReportEnd(ended);
}

}  // namespace

Result<int> Submit(const Invocation& invocation) {
  BERTH_ASSIGN(const Submission submission, Submission::From(invocation));
  BERTH_ASSIGN(Client client, ConnectToSubmit(invocation));
  if (invocation.Has("dry-run")) return DryRun(invocation, client, submission);
  if (submission.jobs().size() > 1) return SubmitBatch(invocation, client, submission);
  BERTH_ASSIGN(const auto response, SubmitOne(invocation, client, submission, 0));
  const v1::Job& job = response.job();
  Remark(
      fmt::format("job {} in queue {}: {}", job.id(), job.queue(), DescribeTotals(job.totals())));

  return invocation.WantsJson() ? PrintJson(job) : Print(fmt::format("{}\n", job.id()));
}

Result<int> Run(const Invocation& invocation) {
  BERTH_ASSIGN(const Submission submission, Submission::From(invocation));
  if (submission.jobs().size() > 1) {
    return Misuse("run follows one job, and the file has {}: use `berth submit`",
                  submission.jobs().size());
  }
  BERTH_ASSIGN(Client client, ConnectToSubmit(invocation));
  if (invocation.Has("dry-run")) return DryRun(invocation, client, submission);
  CatchInterrupts();
  // So that a closed pipe is reported, with the number of the job that is left behind.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  BERTH_ASSIGN(const auto response, SubmitOne(invocation, client, submission, 0));
  MentionUnreadInput();
  auto code = Attach(invocation, client, response.job());
  if (code) {
    PassOnCtrlC();
  } else {
    code.error().message += fmt::format(
        "\nJob {0} is not cancelled: `berth logs -f {0}` follows it, and `berth cancel {0}` ends "
        "it.",
        response.job().id());
  }
  return code;
}

}  // namespace berth::cli
