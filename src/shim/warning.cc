#include "shim/warning.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#include "shim/descriptor.h"
#include "shim/processes.h"

namespace berth::shim {
namespace {

using SignalSet = uint64_t;

constexpr useconds_t kSettleMicros = 20'000;

constexpr SignalSet Only(int signal) { return SignalSet{1} << (signal - 1); }

// Nobody waits for these. A thread that blocks them blocks everything: for a moment, as a shell
// does to fork, or to pass signals on, as an init does.
constexpr SignalSet kUnwanted = Only(SIGURG) | Only(SIGVTALRM);

SignalSet Listed(const std::string& status, std::string_view label) {
  const size_t at = status.find(label);
  return at == std::string::npos ? 0 : std::strtoull(&status[at + label.size()], nullptr, 16);
}

// While a thread is in sigwait, what it waits for is not listed as blocked. Seeing that takes the
// rights of a debugger.
SignalSet Awaited(const std::string& thread) {
  std::string call = Contents(thread + "/syscall");
  char* arguments = nullptr;
  if (std::strtol(call.data(), &arguments, 10) != SYS_rt_sigtimedwait) return 0;
  const Descriptor memory(open((thread + "/mem").c_str(), O_RDONLY | O_CLOEXEC));
  SignalSet set = 0;
  const off_t address = std::strtoll(arguments, nullptr, 16);
  return pread(memory.get(), &set, sizeof set, address) == sizeof set ? set : 0;
}

bool Handles(pid_t pid, int signal) {
  if ((Listed(Contents(ProcPath(pid, "status")), "\nSigCgt:") & Only(signal)) != 0) {
    return !IsZombie(pid);
  }
  bool wanted = false;
  for (const pid_t id : Threads(pid)) {
    const std::string thread = ProcPath(pid, "task/" + std::to_string(id));
    const SignalSet held = Listed(Contents(thread + "/status"), "\nSigBlk:") | Awaited(thread);
    // Any one thread that lets it in ends the process.
    if ((held & Only(signal)) == 0) return false;
    wanted = wanted || (held & kUnwanted) != kUnwanted;
  }
  return wanted && !IsZombie(pid);
}

}  // namespace

int Warn(const std::vector<pid_t>& processes, int signal) {
  if (signal < 1 || signal >= NSIG) return 0;
  int warned = 0;
  for (const pid_t pid : processes) {
    if (Contents(ProcPath(pid, "comm")) != std::string(kWarningRelay) + '\n') continue;
    warned += sigqueue(pid, SIGRTMIN, {.sival_int = signal}) == 0 ? 1 : 0;
  }
  if (warned > 0) return warned;
  std::vector<pid_t> handlers = processes;
  std::erase_if(handlers, [&](pid_t pid) { return !Handles(pid, signal); });
  // A new child has its parent's handlers only until it runs its own program, so look twice.
  if (!handlers.empty()) usleep(kSettleMicros);
  for (const pid_t pid : handlers) warned += Handles(pid, signal) && kill(pid, signal) == 0 ? 1 : 0;
  return warned;
}

std::string UnheardWarning(int signal) {
  const char* name = sigabbrev_np(signal);
  return "berth: no warning was sent, since no process of this replica handles " +
         (name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(signal));
}

}  // namespace berth::shim
