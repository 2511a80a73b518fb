// Memory while jobs come and go, with the server's own controller, core, store and allocator. The
// backend ends each replica at once, since a million processes would take half an hour.

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "control/service.h"
#include "net/event_loop.h"
#include "store/open.h"

namespace berth {
namespace {

constexpr int kJobsPerRequest = 100;
constexpr int kRequestsUnfinished = 10;
constexpr int kUsers = 10;
constexpr int kNodes = 8;

template <typename T>
T OrExit(Result<T> result) {
  if (!result) {
    fmt::print(stderr, "{}\n", result.error().message);
    _exit(1);
  }
  return *std::move(result);
}

double ResidentMegabytes() {
  const std::string statm = OrExit(ReadFile("/proc/self/statm"));
  return ParseNumber<double>(Split(statm, ' ').at(1)).value() * getpagesize() / 1e6;
}

// Each replica starts, prints a line and succeeds.
class InstantBackend final : public control::Backend {
 public:
  InstantBackend(Loop& loop, Task on_finished)
      : loop_(loop), on_finished_(std::move(on_finished)) {}

  control::BackendTraits traits() const override { return {.name = "instant"}; }

  void Connect(EventSink sink) override {
    sink_ = std::move(sink);
    loop_.Post([this] {
      internal::Event event;
      for (int i = 0; i < kNodes; ++i) {
        event.mutable_node()->set_name(fmt::format("node{}", i));
        (*event.mutable_node()->mutable_resources())["cpu"] = 128'000;
        (*event.mutable_node()->mutable_resources())["memory"] = int64_t{1} << 40;
        sink_(event);
      }
      event.mutable_health();
      sink_(event);
    });
  }

  void Send(const internal::Command& command) override {
    if (command.has_start()) loop_.Post([this, key = command.start().key()] { Run(key); });
    if (command.has_forget()) loop_.Post(on_finished_);
  }

 private:
  void Run(const internal::AttemptKey& key) {
    const int64_t now = loop_.Now().time_since_epoch().count();
    internal::Event event;
    *event.mutable_started()->mutable_key() = key;
    event.mutable_started()->set_time_micros(now);
    sink_(event);
    *event.mutable_output()->mutable_key() = key;
    event.mutable_output()->set_stream(v1::LogChunk::out);
    event.mutable_output()->set_data("done\n");
    sink_(event);
    *event.mutable_ended()->mutable_key() = key;
    event.mutable_ended()->set_time_micros(now);
    event.mutable_ended()->set_exit_code(0);
    sink_(event);
  }

  Loop& loop_;
  Task on_finished_;
  EventSink sink_;
};

class Turnover {
 public:
  Turnover(const std::string& path, int64_t jobs)
      : jobs_(jobs),
        backend_(loop_, [this] { OnFinished(); }),
        store_(OrExit(store::OpenStore(loop_, store::Location::OfFile(path)))) {}

  void Run() {
    const control::StoredState stored = OrExit(store_->Load());
    service_ = OrExit(control::Service::Open(loop_, *store_, backend_, stored, {},
                                             {.tenancy = control::Tenancy::kSingleUser}));
    fmt::print("{:>10}{:>8}{:>10}\n", "finished", "MB", "seconds");
    for (int i = 0; i < kRequestsUnfinished; ++i) Submit();
    loop_.Run();
  }

 private:
  // No two jobs have the same name, command or key, so whatever is kept by one of those shows.
  void Submit() {
    if (submitted_ >= jobs_) return;
    const control::Principal user{fmt::format("user{}", submitted_ / kJobsPerRequest % kUsers),
                                  control::Role::kUser};
    v1::SubmitJobsRequest request;
    request.set_idempotency_key(std::to_string(submitted_));
    for (int i = 0; i < kJobsPerRequest && submitted_ < jobs_; ++i) {
      v1::JobSpec& job = *request.add_jobs();
      job.set_name(fmt::format("run-{}", ++submitted_));
      job.add_command("train");
      job.add_command(std::to_string(submitted_));
    }
    service_->SubmitJobs(user, request, OrExit<v1::SubmitJobsResponse>);
  }

  void OnFinished() {
    if (++finished_ % kJobsPerRequest == 0) Submit();
    if (finished_ % std::max<int64_t>(jobs_ / 10, 1) == 0) {
      fmt::print("{:10}{:8.1f}{:10.1f}\n", finished_, ResidentMegabytes(),
                 ToSeconds(loop_.Now() - start_));
    }
    if (finished_ == jobs_) loop_.Stop();
  }

  const int64_t jobs_;
  const Time start_ = WallClock();
  int64_t submitted_ = 0;
  int64_t finished_ = 0;
  net::EventLoop loop_;
  InstantBackend backend_;
  std::unique_ptr<control::Service> service_;
  std::unique_ptr<control::Store> store_;
};

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  const int64_t jobs = argc == 3 ? berth::ParseNumber<int64_t>(argv[2]).value_or(0) : 0;
  if (jobs <= 0) {
    fmt::print(stderr, "usage: turnover_bench NEW_DATABASE_FILE JOBS\n");
    return 2;
  }
  berth::Turnover(argv[1], jobs).Run();
}
