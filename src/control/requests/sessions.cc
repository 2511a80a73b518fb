#include "control/requests/sessions.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "control/attempts/outcome.h"
#include "control/attempts/placements.h"
#include "control/audit.h"

namespace berth::control {
namespace {

Result<> CheckKind(const JobRecord& job, const v1::SessionRequest& request, int replica) {
  const v1::JobSpec& spec = job.definition.spec();
  if (request.has_exec()) {
    const auto& command = request.exec().command();
    const auto has_nul = [](const std::string& word) { return word.contains('\0'); };
    if (!command.empty() && !command[0].empty() && std::ranges::none_of(command, has_nul))
      return {};
    return InField<void>("exec.command", Invalid("give a program, and words with no NUL byte"));
  }
  if (request.has_attach()) {
    if (replica == 0 && (spec.stdin() || spec.tty())) return {};
    return Refuse("attach",
                  "only the first replica of a job that was submitted with stdin or tty "
                  "can be attached to: run a command beside it instead");
  }
  if (!request.has_port()) return Invalid("say what to open: exec, attach or a port");
  if (request.port() > 0 && request.port() <= UINT16_MAX) return {};
  return InField<void>("port", Invalid("a port is from 1 to 65535"));
}

Result<internal::SessionCommand::Open> Aim(const Principal& caller, const JobRecord* job,
                                           const v1::SessionRequest& request) {
  const std::string name = JobName(request.id(), request.has_index(), request.index());
  if (!caller.SeesAll() && (job == nullptr || !caller.Sees(job->definition.spec().queue()))) {
    return Fail(ErrorCode::kNotFound, "no job {} runs in your queues: `berth ls` lists jobs", name);
  }
  if (job != nullptr) BERTH_TRY(CheckMayEnter(caller, *job));
  if (job != nullptr && job->is_array()) {
    return InField<internal::SessionCommand::Open>(
        "index", Invalid("job {0} is an array: name one index, as in {0}_7", job->id));
  }
  if (job == nullptr || !job->active()) {
    return Fail(ErrorCode::kRefused, "job {0} is not running: `berth show {0}` says how it stands",
                name);
  }
  const std::string& role =
      request.role().empty() ? job->definition.spec().roles(0).name() : request.role();
  BERTH_TRY(CheckHasReplica(*job, role, request.rank()));
  const auto& replicas = job->attempt().replicas();
  const auto replica = std::ranges::find_if(replicas, [&](const v1::Replica& each) {
    return each.role() == role && each.rank() == request.rank();
  });
  const int place = static_cast<int>(replica - replicas.begin());
  BERTH_TRY(CheckKind(*job, request, place));
  if (replica->state() != v1::Replica::running) {
    return Fail(ErrorCode::kRefused, "{} of job {} {}", ReplicaName(*job, *replica), name,
                replica->state() == v1::Replica::ended
                    ? "has ended"
                    : "has not started yet: `berth wait --ready` waits for that");
  }
  internal::SessionCommand::Open open;
  *open.mutable_key() = KeyOf(*job);
  open.set_replica(place);
  *open.mutable_request() = request;
  return open;
}

// Without the command, which may hold secrets.
std::string DescribeSession(const v1::SessionRequest& request) {
  return fmt::format("{} on {}{}rank {}",
                     request.has_exec()     ? "exec"
                     : request.has_attach() ? "attach"
                                            : fmt::format("port {}", request.port()),
                     request.role(), request.role().empty() ? "" : " ", request.rank());
}

}  // namespace

struct Sessions::Hub {
  Loop& loop;
  Backend& backend;
  std::map<uint64_t, std::weak_ptr<Relay>> relays;
  uint64_t last_id = 0;
};

class Sessions::Relay final : public Session, public std::enable_shared_from_this<Relay> {
 public:
  Relay(const std::shared_ptr<Hub>& hub, uint64_t id) : hub_(hub), id_(id) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  ~Relay() override {
    internal::SessionCommand command;
    command.set_close(true);
    Send(std::move(command));
    if (const auto hub = hub_.lock()) hub->relays.erase(id_);
  }

  void Next(Callback<std::vector<v1::SessionOutput>> done) override {
    if (delivered_bytes_ > 0) {
      internal::SessionCommand command;
      command.set_taken(std::exchange(delivered_bytes_, 0));
      Send(std::move(command));
    }
    done_ = std::move(done);
    Deliver();
  }

  void Write(const v1::SessionInput& input, Task ready) override {
    if (over_) return;
    internal::SessionCommand command;
    *command.mutable_input() = input;
    Send(std::move(command));
    untaken_bytes_ += input.data().size();
    if (untaken_bytes_ < kSessionWindow) return ready();
    ready_ = std::move(ready);
  }

  void Send(internal::SessionCommand session) {
    const auto hub = hub_.lock();
    if (!hub || over_) return;
    internal::Command command;
    session.set_id(id_);
    *command.mutable_session() = std::move(session);
    hub->backend.Send(command);
  }

  void Fail(Error error) {
    over_ = true;
    failure_ = std::move(error);
  }

  void OnEvent(const internal::SessionEvent& event) {
    if (over_) return;
    if (event.has_failure()) Fail({ErrorCode::kRefused, StorableText(event.failure())});
    if (event.has_output()) output_.push_back(event.output());
    if (event.output().has_exit_code()) over_ = true;
    untaken_bytes_ -= std::min(event.taken(), untaken_bytes_);
    // Later, since the client may well answer with a command, which the backend is not ready for.
    hub_.lock()->loop.Post([weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      if (self->ready_ && !self->over_ && self->untaken_bytes_ < kSessionWindow) {
        std::exchange(self->ready_, nullptr)();
      }
      self->Deliver();
    });
  }

 private:
  void Deliver() {
    if (!done_ || (output_.empty() && !over_)) return;
    const auto done = std::exchange(done_, nullptr);
    if (output_.empty() && failure_) return done(std::unexpected(*failure_));
    for (const v1::SessionOutput& each : output_) {
      delivered_bytes_ += each.out().size() + each.err().size();
    }
    done(std::exchange(output_, {}));
  }

  std::weak_ptr<Hub> hub_;
  uint64_t id_;
  std::vector<v1::SessionOutput> output_;
  std::optional<Error> failure_;
  bool over_ = false;
  // They are reported as taken once the client asks for more.
  uint64_t delivered_bytes_ = 0;
  uint64_t untaken_bytes_ = 0;
  Callback<std::vector<v1::SessionOutput>> done_;
  Task ready_;
};

Sessions::Sessions(Loop& loop, Backend& backend) : hub_(std::make_shared<Hub>(loop, backend)) {}

SessionPtr Sessions::Open(const Principal& caller, JobTable& jobs, JobId id,
                          const v1::SessionRequest& request) {
  const auto relay = std::make_shared<Relay>(hub_, ++hub_->last_id);
  Result<internal::SessionCommand::Open> open = caller.SeesAll() && request.id() > jobs.last_job()
                                                    ? NoSuchJob(request.id(), 0)
                                                    : Aim(caller, jobs.Find(id), request);
  if (!open) {
    relay->Fail(std::move(open).error());
    return relay;
  }
  Audit(jobs.journal(), caller, Deed::On(*jobs.Find(id), "OpenSession", DescribeSession(request)),
        hub_->loop.Now());
  hub_->relays[hub_->last_id] = relay;
  internal::SessionCommand command;
  *command.mutable_open() = *std::move(open);
  relay->Send(std::move(command));
  return relay;
}

void Sessions::OnEvent(const internal::SessionEvent& event) {
  const auto found = hub_->relays.find(event.id());
  if (found == hub_->relays.end()) return;
  if (const auto relay = found->second.lock()) relay->OnEvent(event);
}

}  // namespace berth::control
