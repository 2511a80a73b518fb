#include "shim/terminator.h"

#include <unistd.h>

#include <csignal>

#include "shim/processes.h"

namespace berth::shim {
namespace {

constexpr std::chrono::milliseconds kKillPause(200);

// A signal to the group also reaches those who fork meanwhile. Nobody gets it twice.
void SignalAll(pid_t group, int signal) {
  const std::vector<pid_t> processes = Descendants();
  const bool to_group = group > 0 && kill(-group, signal) == 0;
  for (const pid_t pid : processes) {
    if (!to_group || getpgid(pid) != group) kill(pid, signal);
  }
}

}  // namespace

void Terminator::SkipGrace() {
  terminate_time_ = kNever;
  if (!killing_) kill_time_ = Clock::now();
}

void Terminator::BeginGrace() {
  terminate_time_ = kNever;
  if (kill_time_ == kNever) kill_time_ = Clock::now() + grace_;
}

void Terminator::Act(pid_t group) {
  const Clock::time_point now = Clock::now();
  if (now >= terminate_time_) {
    if (container_ != nullptr) {
      container_->Terminate();
    } else {
      SignalAll(group, SIGTERM);
      SignalAll(group, SIGCONT);  // a stopped process could not act on it
    }
    terminate_time_ = kNever;
    kill_time_ = now + grace_;
  }
  if (now < kill_time_) return;
  container_ != nullptr ? container_->Kill() : SignalAll(group, SIGKILL);
  killing_ = true;
  kill_time_ = now + kKillPause;
}

}  // namespace berth::shim
