#include "shim/gang/posix.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <tuple>

#include "shim/child.h"
#include "shim/processes.h"
#include "shim/protocol.h"
#include "shim/streams.h"

namespace berth::shim {
namespace {

// Not RLIMIT_LOCKS, which tags a replica's processes.
constexpr std::array kPassedLimits = {RLIMIT_AS,     RLIMIT_CORE,  RLIMIT_CPU,
                                      RLIMIT_DATA,   RLIMIT_FSIZE, RLIMIT_MEMLOCK,
                                      RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_STACK};

std::optional<rlimit> usual_files;

}  // namespace

bool WriteFully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(fd, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno == EAGAIN && (fcntl(fd, F_GETFL) & O_NONBLOCK) != 0) {
      // Whoever shares the stream may have made it so.
      pollfd room{fd, POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void Say(std::string_view speaker, std::initializer_list<std::string_view> parts) {
  WriteFully(STDERR_FILENO, Cat({speaker, ": ", Cat(parts), "\n"}));
}

std::string CurrentFolder() {
  std::array<char, PATH_MAX> path{};
  return getcwd(path.data(), path.size()) != nullptr ? path.data() : "/";
}

Outcome<Descriptor> OpenOutputFile(const std::string& path, bool append) {
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    mkdir(path.substr(0, end).c_str(), 0777);
  }
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (append ? 0 : O_TRUNC);
  Descriptor file(open(path.c_str(), flags, 0666));
  if (!file) return Cannot("write", path);
  return file;
}

Signals::Signals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  // If it were ignored, children would leave no status.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  fd_ = Descriptor(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::optional<signalfd_siginfo> Signals::Next() const {
  signalfd_siginfo received{};
  if (read(fd_.get(), &received, sizeof received) <= 0) return std::nullopt;
  return received;
}

void AllowManyFiles() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  usual_files = files;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::vector<uint64_t> OwnLimits() {
  std::vector<uint64_t> limits;
  for (const auto resource : kPassedLimits) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limits.push_back((resource == RLIMIT_NOFILE ? usual_files.value_or(limit) : limit).rlim_cur);
  }
  return limits;
}

void AdoptLimits(const std::vector<uint64_t>& limits) {
  usual_files.reset();
  for (size_t i = 0; i < std::min(limits.size(), kPassedLimits.size()); ++i) {
    rlimit limit{};
    getrlimit(kPassedLimits[i], &limit);
    limit.rlim_cur = std::min<rlim_t>(limits[i], limit.rlim_max);
    setrlimit(kPassedLimits[i], &limit);
  }
}

void CloseAllBut(int kept) {
  for (const int fd : OwnDescriptors()) {
    if (fd > STDERR_FILENO && fd != kept) close(fd);
  }
}

void Become(const Words& command, const Variables& env) {
  std::vector<char*> entries = Pointers(env.entries());
  environ = entries.data();  // so that the job's own PATH is searched
  if (usual_files) setrlimit(RLIMIT_NOFILE, &*usual_files);
  AcceptSignals();
  const std::vector<char*> argv = Pointers(command);
  execvp(argv[0], argv.data());
  // Slurm also looks in the working folder.
  if (errno == ENOENT && !command[0].contains('/')) execv(argv[0], argv.data());
  const int exit_code = errno == ENOENT ? kNoSuchProgram : kCannotRun;
  Say("berth", {Cannot("run", command[0]).error()});
  _exit(exit_code);
}

}  // namespace berth::shim
