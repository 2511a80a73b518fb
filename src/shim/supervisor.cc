#include "shim/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "shim/child.h"
#include "shim/lease.h"
#include "shim/memory_limit.h"
#include "shim/processes.h"
#include "shim/readiness.h"
#include "shim/sessions.h"
#include "shim/terminator.h"
#include "shim/warning.h"

namespace berth::shim {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kNever = Clock::time_point::max();
// Between measurements of memory, and tries to write to a full disk.
constexpr milliseconds kTick(200);
// Lets a process such as `tee` finish by itself after the main process has.
constexpr milliseconds kLinger(200);
// The wall clock can jump, so a deadline is looked at this often at least.
constexpr milliseconds kLongestSleep(10'000);
// Beyond this much unsaved output, the job's writes wait.
constexpr int64_t kBacklogWithServer = int64_t{8} << 20;
constexpr int64_t kBacklogWithoutServer = int64_t{1} << 30;

int64_t WallMicros() {
  return duration_cast<microseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// With all signals blocked, only SIGKILL can end the shim before it has recorded the end.
int ReceiveSignals() {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, SIGTERM);
  return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

class Supervisor {
 public:
  Supervisor(const Launch& launch, Journal& journal)
      : launch_(launch),
        journal_(journal),
        signals_(ReceiveSignals()),
        memory_(launch.memory_bytes, launch.cgroup),
        container_(launch.engine.empty() ? nullptr
                                         : std::make_unique<Container>(launch, journal.tag())),
        starter_(memory_, journal.tag(), container_.get()),
        lease_(launch.lease_end_micros, launch.grace_micros),
        terminator_(microseconds(launch.grace_micros), container_.get()),
        sessions_(launch, starter_, child_.streams, kSessionsFd) {
    control_.deadline_micros = launch.deadline_micros;
  }

  void Run() {
    Accept();
    CheckLease();
    if (cause_ == Cause::kNone) Start();
    close(kArchiveFd);
    while (has_processes_) Step();
    ReadReport();
    const int64_t end_micros = WallMicros();
    DrainOutput();
    if (container_) RemoveContainer(end_micros);
    journal_.RecordEnd(end_micros, cause_, exit_code_, signal_, message_);
    sessions_.OnReplicaEnded(signal_ >= 0 ? 128 + signal_ : exit_code_);
    while (!sessions_.Finished(control_.stop != 0)) Step();
  }

 private:
  void Start() {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Outcome<Child> child =
        signals_ < 0 ? Outcome<Child>(Failure("cannot receive signals")) : starter_.Start(launch_);
    if (!child) {
      cause_ = Cause::kStartFailed;
      exit_code_ = kCannotRun;
      message_ = child.error();
      return;
    }
    child_ = *std::move(child);
    has_processes_ = true;
  }

  void Step() {
    Streams& streams = child_.streams;
    const int64_t unsaved = journal_.unsaved_bytes();
    const bool may_spool = unsaved < kBacklogWithServer ||
                           (!link_ && unsaved < kBacklogWithoutServer && journal_.DiskHasRoom());
    Interests interests;
    for (const int fd : {child_.report.get(), signals_, link_.get(), kListenerFd, lease_.timer()}) {
      interests.Add(fd, POLLIN);
    }
    if (!child_.report && !journal_.stuck() && may_spool && sessions_.wants_output()) {
      interests.Add(streams.out.get(), POLLIN);
      interests.Add(streams.err.get(), POLLIN);
    }
    interests.WakeWithin(SleepMilliseconds());
    sessions_.Watch(interests);
    interests.Wait();
    if (interests.Ready(child_.report.get())) ReadReport();
    if (interests.Ready(streams.out.get())) Pass(STDOUT_FILENO, ReadSome(streams.out));
    if (interests.Ready(streams.err.get())) Pass(STDERR_FILENO, ReadSome(streams.err));
    if (interests.Ready(signals_)) ReadSignals();
    if (interests.Ready(link_.get())) ReadControl();
    if (interests.Ready(kListenerFd)) Accept();
    sessions_.Pump(interests);
    CheckDeadline();
    CheckLease();
    CheckTimers();
  }

  int SleepMilliseconds() const {
    Clock::time_point wake =
        has_processes_ ? std::min(terminator_.due(), readiness_.due()) : kNever;
    if (container_ && has_processes_) wake = std::min(wake, container_->due());
    if (launch_.memory_bytes > 0 || journal_.stuck()) wake = std::min(wake, tick_time_);
    if (control_.deadline_micros != 0 && cause_ == Cause::kNone) {
      const microseconds left(control_.deadline_micros - WallMicros());
      wake = std::min(wake, Clock::now() + std::min<microseconds>(left, kLongestSleep));
    }
    if (wake == kNever) return -1;
    const auto left = std::chrono::ceil<milliseconds>(wake - Clock::now());
    return static_cast<int>(std::clamp(left, milliseconds(0), kLongestSleep).count());
  }

  void CheckDeadline() {
    if (control_.deadline_micros != 0 && WallMicros() >= control_.deadline_micros) {
      End(Cause::kTimeLimit);
    }
  }

  void CheckTimers() {
    const Clock::time_point now = Clock::now();
    if (now >= tick_time_) {
      tick_time_ = now + kTick;
      if (journal_.stuck() && journal_.Flush()) Ring();
      if (memory_.Exceeded()) {
        End(Cause::kOutOfMemory);
        terminator_.SkipGrace();
      }
    }
    if (!has_processes_) return;
    if (container_ && !child_.report && container_->CheckStarted()) AnnounceStart();
    if (readiness_.Check(starter_)) {
      journal_.RecordReady();
      Ring();
    }
    if (Clock::now() < terminator_.due()) return;
    if (!std::exchange(signalled_, true)) sessions_.OnReplicaEnding();
    terminator_.Act(main_ended_ ? 0 : child_.pid);
    // A container's processes may be no children, and end without a signal to the shim.
    if (container_) ReadSignals();
  }

  void CheckLease() {
    const Lease::Stage stage = lease_.Check();
    if (stage == Lease::Stage::kGood) return;
    Lose("its pool's lease ran out while this machine was cut off from the server");
    if (stage == Lease::Stage::kOver) terminator_.SkipGrace();
  }

  void Lose(const char* message) {
    if (cause_ == Cause::kNone) message_ = message;
    End(Cause::kLost);
  }

  // The first cause stands.
  void End(Cause cause, milliseconds delay = {}) {
    if (cause_ != Cause::kNone) return;
    cause_ = cause;
    sessions_.RefuseCommands();
    terminator_.Begin(delay);
  }

  void WarnAll(int signal) {
    if (!has_processes_ || Warn(starter_.Processes(), signal) > 0) return;
    Pass(STDERR_FILENO, UnheardWarning(signal) + (launch_.terminal ? "\r\n" : "\n"));
  }

  void ReadReport() {
    if (!child_.report || !child_.ReadReport()) return;
    if (child_.ran()) {
      if (!container_) AnnounceStart();
    } else if (!child_.refusal().empty() && !signalled_) {
      End(Cause::kStartFailed, kLinger);
      cause_ = Cause::kStartFailed;
      message_ = child_.refusal();
    }
  }

  void AnnounceStart(int64_t micros = WallMicros()) {
    if (!child_.ran() || std::exchange(started_, true)) return;
    if (container_) container_->MarkStarted();
    journal_.RecordStart(micros);
    Ring();
    sessions_.OnStarted();
    readiness_.Await(launch_.port);
  }

  void RemoveContainer(int64_t end_micros) {
    const Container::Remains remains = container_->Remove();
    if (remains.removed) journal_.NoteContainerRemoved();
    if (cause_ != Cause::kExited) return;
    if (remains.never_ran) {
      cause_ = Cause::kStartFailed;
      exit_code_ = kCannotRun;
      message_ = "its container could not be started; its output says why";
    } else {
      AnnounceStart(end_micros);
      if (remains.out_of_memory && exit_code_ != 0) cause_ = Cause::kOutOfMemory;
    }
  }

  void Pass(uint32_t stream, const std::string& output) {
    if (output.empty()) return;
    journal_.Append(stream, output);
    Ring();
    sessions_.OnOutput(stream == STDOUT_FILENO ? Message::Kind::kOut : Message::Kind::kErr, output);
  }

  void DrainOutput() {
    Pass(STDOUT_FILENO, ReadRest(child_.streams.out));
    Pass(STDERR_FILENO, ReadRest(child_.streams.err));
    while (journal_.stuck() && control_.stop == 0) Step();
    if (!journal_.Flush() && message_.empty()) {
      message_ = std::string("its last output is lost: ") + std::strerror(journal_.write_error());
    }
  }

  void ReadSignals() {
    bool terminated = false;
    signalfd_siginfo received{};
    while (read(signals_, &received, sizeof received) > 0) {
      terminated = terminated || received.ssi_signo == SIGTERM;
    }
    if (terminated) Lose("its supervisor got SIGTERM, as when the machine shuts down");
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (pid == child_.pid && !main_ended_) OnMainEnded(status);
      sessions_.OnProcessEnded(pid, ShellCode(status));
    }
    has_processes_ = pid == 0 || (container_ && container_->Runs());
  }

  void OnMainEnded(int status) {
    main_ended_ = true;
    if (WIFEXITED(status)) {
      exit_code_ = WEXITSTATUS(status);
    } else {
      signal_ = WTERMSIG(status);
    }
    if (container_ && cause_ == Cause::kNone) container_->OnDetached();
    if (container_ && container_->Runs()) Lose("the container engine let go of its container");
    End(memory_.Exceeded() ? Cause::kOutOfMemory : Cause::kExited, kLinger);
  }

  // There is one server at a time, so a new link replaces the old.
  void Accept() {
    Descriptor accepted(accept4(kListenerFd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (accepted) {
      link_ = std::move(accepted);
      Ring();
      ReadControl();
    }
    CheckDeadline();
  }

  void ReadControl() {
    ssize_t size = 0;
    while ((size = recv(link_.get(), &control_, sizeof control_, 0)) > 0) {
      if (control_.warn_signal != 0) WarnAll(static_cast<int>(control_.warn_signal));
    }
    if (size == 0 || errno != EAGAIN) link_ = {};
    journal_.Release(control_.saved_offset);
    lease_.Renew(control_.lease_end_micros);
    CheckDeadline();
    if (control_.stop != 0) End(Cause::kStopped);
  }

  // If the link is full, the server has yet to hear an earlier ring.
  void Ring() const {
    if (link_) send(link_.get(), "", 1, MSG_NOSIGNAL);
  }

  const Launch& launch_;
  Journal& journal_;
  const int signals_;
  const MemoryLimit memory_;
  const std::unique_ptr<Container> container_;
  const Starter starter_;
  Lease lease_;
  Terminator terminator_;
  Descriptor link_;
  Control control_;

  Child child_;
  Sessions sessions_;
  Readiness readiness_;
  bool has_processes_ = false;
  bool started_ = false;
  bool signalled_ = false;
  bool main_ended_ = false;
  Clock::time_point tick_time_ = Clock::now() + kTick;

  Cause cause_ = Cause::kNone;
  int exit_code_ = -1;
  int signal_ = -1;
  std::string message_;
};

}  // namespace

void Supervise(const Launch& launch, Journal& journal) { Supervisor(launch, journal).Run(); }

}  // namespace berth::shim
