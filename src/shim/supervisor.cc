#include "shim/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <string>

#include "shim/child.h"
#include "shim/memory_limit.h"
#include "shim/processes.h"

namespace berth::shim {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kNever = Clock::time_point::max();
// Between measurements of memory, tries to write to a full disk, and rounds of SIGKILL.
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

void Close(int& fd) {
  if (fd >= 0) close(fd);
  fd = -1;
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
  Supervisor(const Launch& launch, Journal& journal, int listener)
      : launch_(launch),
        journal_(journal),
        listener_(listener),
        signals_(ReceiveSignals()),
        memory_(launch.memory_bytes, launch.cgroup) {
    control_.deadline_micros = launch.deadline_micros;
  }

  void Run() {
    Accept();
    if (cause_ == Cause::kNone) Start();
    while (has_processes_) Step();
    ReadReport();
    const int64_t end_micros = WallMicros();
    DrainOutput();
    journal_.RecordEnd(end_micros, cause_, exit_code_, signal_, message_);
  }

 private:
  void Start() {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const auto child = signals_ < 0 ? std::nullopt : StartChild(launch_, memory_, journal_.tag());
    if (!child) {
      cause_ = Cause::kStartFailed;
      exit_code_ = kCannotRun;
      message_ = std::string("cannot start a process: ") + std::strerror(errno);
      return;
    }
    child_ = *child;
    has_processes_ = true;
  }

  void Step() {
    const int64_t backlog = link_ >= 0 ? kBacklogWithServer : kBacklogWithoutServer;
    const bool wants_output =
        child_.report < 0 && !journal_.stuck() && journal_.unsaved_bytes() < backlog;
    std::array<pollfd, 6> watched = {{{child_.report, POLLIN},
                                      {wants_output ? child_.out : -1, POLLIN},
                                      {wants_output ? child_.err : -1, POLLIN},
                                      {signals_, POLLIN},
                                      {link_, POLLIN},
                                      {listener_, POLLIN}}};
    poll(watched.data(), watched.size(), SleepMilliseconds());
    const auto& [report, out, err, signals, link, listener] = watched;
    if (report.revents != 0) ReadReport();
    if (out.revents != 0) ReadOutput(child_.out, STDOUT_FILENO);
    if (err.revents != 0) ReadOutput(child_.err, STDERR_FILENO);
    if (signals.revents != 0) ReadSignals();
    if (link.revents != 0) ReadControl();
    if (listener.revents != 0) Accept();
    CheckDeadline();
    CheckTimers();
  }

  int SleepMilliseconds() const {
    Clock::time_point wake = has_processes_ ? std::min(terminate_time_, kill_time_) : kNever;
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
        terminate_time_ = kNever;
        kill_time_ = now;
      }
    }
    if (!has_processes_) return;
    if (now >= terminate_time_) {
      SignalAll(SIGTERM);
      SignalAll(SIGCONT);  // a stopped process could not act on it
      terminate_time_ = kNever;
      kill_time_ = now + microseconds(launch_.grace_micros);
    }
    if (now >= kill_time_) {
      SignalAll(SIGKILL);
      kill_time_ = now + kTick;
    }
  }

  // The first cause stands.
  void End(Cause cause, milliseconds delay = {}) {
    if (cause_ != Cause::kNone) return;
    cause_ = cause;
    terminate_time_ = Clock::now() + delay;
  }

  // A signal to the group also reaches those who fork meanwhile. Nobody gets it twice.
  void SignalAll(int signal) const {
    const std::vector<pid_t> processes = Descendants();
    const bool to_group = !main_ended_ && kill(-child_.pid, signal) == 0;
    for (const pid_t pid : processes) {
      if (!to_group || getpgid(pid) != child_.pid) kill(pid, signal);
    }
  }

  void ReadReport() {
    if (child_.report < 0) return;
    std::array<char, sizeof(Status::message)> text;
    const ssize_t size = read(child_.report, text.data(), text.size());
    Close(child_.report);
    if (size > 0) {
      End(Cause::kStartFailed, kLinger);
      cause_ = Cause::kStartFailed;
      message_.assign(text.data(), size);
    } else {
      journal_.RecordStart(WallMicros());
      Ring();
    }
  }

  ssize_t ReadOutput(int& pipe, uint32_t stream) {
    const ssize_t size = journal_.Take(pipe, stream);
    if (size == 0) Close(pipe);
    if (size > 0) Ring();
    return size;
  }

  // A process outside the tree may have been handed the pipe, so its end is not waited for.
  void DrainPipe(int& pipe, uint32_t stream) {
    for (ssize_t left = fcntl(pipe, F_GETPIPE_SZ); left > 0;) {
      const ssize_t size = ReadOutput(pipe, stream);
      left = size > 0 ? left - size : 0;
    }
  }

  void DrainOutput() {
    DrainPipe(child_.out, STDOUT_FILENO);
    DrainPipe(child_.err, STDERR_FILENO);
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
    if (terminated && cause_ == Cause::kNone) {
      End(Cause::kLost);
      message_ = "its supervisor got SIGTERM, as when the machine shuts down";
    }
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (pid == child_.pid && !main_ended_) OnMainEnded(status);
    }
    has_processes_ = pid == 0;
  }

  void OnMainEnded(int status) {
    main_ended_ = true;
    if (WIFEXITED(status)) {
      exit_code_ = WEXITSTATUS(status);
    } else {
      signal_ = WTERMSIG(status);
    }
    End(memory_.Exceeded() ? Cause::kOutOfMemory : Cause::kExited, kLinger);
  }

  // There is one server at a time, so a new link replaces the old.
  void Accept() {
    const int accepted = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (accepted >= 0) {
      Close(link_);
      link_ = accepted;
      Ring();
      ReadControl();
    }
    CheckDeadline();
  }

  void ReadControl() {
    ssize_t size = 0;
    while ((size = recv(link_, &control_, sizeof control_, 0)) > 0) {
    }
    if (size == 0 || errno != EAGAIN) Close(link_);
    journal_.Release(control_.saved_offset);
    CheckDeadline();
    if (control_.stop != 0) End(Cause::kStopped);
  }

  // If the link is full, the server has yet to hear an earlier ring.
  void Ring() const {
    if (link_ >= 0) send(link_, "", 1, MSG_NOSIGNAL);
  }

  const Launch& launch_;
  Journal& journal_;
  const int listener_;
  const int signals_;
  const MemoryLimit memory_;
  int link_ = -1;
  Control control_;

  Child child_;
  bool has_processes_ = false;
  bool main_ended_ = false;
  Clock::time_point terminate_time_ = kNever;
  Clock::time_point kill_time_ = kNever;
  Clock::time_point tick_time_ = Clock::now() + kTick;

  Cause cause_ = Cause::kNone;
  int exit_code_ = -1;
  int signal_ = -1;
  std::string message_;
};

}  // namespace

void Supervise(const Launch& launch, Journal& journal, int listener) {
  Supervisor(launch, journal, listener).Run();
}

}  // namespace berth::shim
