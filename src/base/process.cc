#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/files.h"

namespace berth {
namespace {

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Descriptors first move above all the others, so that none is overwritten before its turn.
void ArrangeDescriptors(std::vector<int> fds, posix_spawn_file_actions_t& actions) {
  fds.resize(std::max<size_t>(fds.size(), 3), -1);
  const int count = static_cast<int>(fds.size());
  const int spare = std::max(count, std::ranges::max(fds) + 1);
  for (int i = 0; i < count; ++i) {
    if (fds[i] >= 0) posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i);
  }
  for (int i = 0; i < count; ++i) {
    if (fds[i] >= 0) {
      posix_spawn_file_actions_adddup2(&actions, spare + i, i);
    } else {
      posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
}

bool EndsWithin(pid_t pid, Duration timeout) {
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!process) return true;  // an old kernel: wait without a limit
  pollfd ended{process.get(), POLLIN, 0};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
  int ready = 0;
  do {
    ready = poll(&ended, 1, static_cast<int>(milliseconds));
  } while (ready < 0 && errno == EINTR);
  return ready != 0;
}

Result<std::string> ReadFromStart(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return ReadAll(file.get());
}

}  // namespace

Result<pid_t> Spawn(const ProcessSpec& spec) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  ArrangeDescriptors(spec.fds, actions);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           static_cast<int16_t>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                (spec.new_session ? POSIX_SPAWN_SETSID : 0)));

  const std::vector<char*> argv = Pointers(spec.argv);
  const std::vector<char*> env = spec.env ? Pointers(*spec.env) : std::vector<char*>();
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(),
                                 spec.env ? env.data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  errno = error;
  return SystemError("run " + spec.argv[0]);
}

Result<ProcessOutput> RunProcess(ProcessSpec spec, Duration timeout) {
  const Fd out(memfd_create("out", MFD_CLOEXEC));
  const Fd err(memfd_create("err", MFD_CLOEXEC));
  if (!out || !err) return SystemError("run " + spec.argv[0]);
  spec.fds = {-1, out.get(), err.get()};
  spec.new_session = true;
  BERTH_ASSIGN(const pid_t pid, Spawn(spec));

  const bool in_time = EndsWithin(pid, timeout);
  if (!in_time) kill(-pid, SIGKILL);
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (!in_time) {
    return Fail(ErrorCode::kUnavailable, "{} did not finish within {}", spec.argv[0],
                FormatDuration(timeout));
  }
  ProcessOutput output;
  output.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  BERTH_ASSIGN(output.out, ReadFromStart(out));
  BERTH_ASSIGN(output.err, ReadFromStart(err));
  return output;
}

std::vector<std::string> OwnEnvironment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::string OwnVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace berth
