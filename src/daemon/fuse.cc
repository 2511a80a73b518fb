#include "daemon/fuse.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/boot_time.h"
#include "base/files.h"
#include "base/text.h"

namespace berth::daemon {
namespace {

// Holds the process's name, which exec would otherwise leave as "exe".
constexpr const char* kBlownVariable = "BERTH_FUSE_BLOWN";

std::atomic<const Fuse*> lit_fuse = nullptr;

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Has exec close each descriptor, and throw away what a connection has not sent yet: the kernel
// would keep trying for minutes. It runs in a signal handler, so it allocates nothing.
void AbortConnectionsOnExec() {
  const int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) std::array<char, 4096> entries{};
  for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry->d_reclen;
      const int fd = ParseNumber<int>(entry->d_name).value_or(0);
      if (fd <= STDERR_FILENO) continue;
      constexpr linger kAbort = {.l_onoff = 1, .l_linger = 0};
      setsockopt(fd, SOL_SOCKET, SO_LINGER, &kAbort, sizeof(kAbort));
      fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
  }
}

struct Child {
  pid_t pid = 0;
  std::string name;
};

std::vector<Child> OwnChildren() {
  std::vector<Child> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = ParseNumber<pid_t>(entry.path().filename().native());
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string stat = pid ? ReadFile(entry.path() / "stat").value_or("") : "";
    const size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos) continue;
    const std::vector<std::string_view> rest = Split(std::string_view(stat).substr(name_end), ' ');
    if (rest.size() < 3 || ParseNumber<pid_t>(rest[2]) != getpid()) continue;
    const size_t name_start = stat.find('(') + 1;
    children.push_back({*pid, stat.substr(name_start, name_end - name_start)});
  }
  return children;
}

void Collect(std::vector<Child> children) {
  while (!children.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    std::erase_if(children,
                  [](const Child& child) { return waitpid(child.pid, nullptr, WNOHANG) != 0; });
  }
}

}  // namespace

Fuse::Fuse(Successor successor) : successor_(std::move(successor)) {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  successor_.env.push_back(fmt::format("{}={}", kBlownVariable, name.data()));
  argv_ = PointersTo(successor_.argv);
  env_ = PointersTo(successor_.env);
}

Result<std::unique_ptr<Fuse>> Fuse::Light(Successor successor, Duration deadline) {
  std::unique_ptr<Fuse> fuse(new Fuse(std::move(successor)));
  struct sigaction action{};
  action.sa_handler = OnSignal;
  // The next program would otherwise start with the signal blocked.
  action.sa_flags = SA_NODEFER;
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, SIGRTMIN);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = gettid();
  if (sigaction(SIGRTMIN, &action, nullptr) != 0 ||
      pthread_sigmask(SIG_UNBLOCK, &own, nullptr) != 0 ||
      timer_create(CLOCK_BOOTTIME, &event, &fuse->timer_) != 0) {
    return SystemError("set the timer that ends this server's lead");
  }
  fuse->has_timer_ = true;
  lit_fuse = fuse.get();
  fuse->Set(deadline);
  return fuse;
}

Fuse::~Fuse() {
  if (has_timer_) timer_delete(timer_);
  lit_fuse = nullptr;
}

void Fuse::Extend(Duration deadline) {
  if (SinceBoot() < deadline_.load()) Set(deadline);
}

void Fuse::Blow() { Set(SinceBoot()); }

void Fuse::Set(Duration deadline) {
  deadline_ = deadline;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(deadline);
  const itimerspec time = {
      .it_value = {seconds.count(), std::chrono::nanoseconds(deadline - seconds).count()}};
  timer_settime(timer_, TIMER_ABSTIME, &time, nullptr);
}

void Fuse::OnSignal(int /*number*/) {
  const Fuse* fuse = lit_fuse;
  if (fuse == nullptr) return;
  AbortConnectionsOnExec();
  execve("/proc/self/exe", fuse->argv_.data(), fuse->env_.data());
  _exit(1);
}

bool SucceedsBlownFuse() {
  const char* name = std::getenv(kBlownVariable);
  if (name == nullptr) return false;
  prctl(PR_SET_NAME, name);
  unsetenv(kBlownVariable);
  std::vector<Child> children = OwnChildren();
  for (const Child& child : children) {
    // Each command leads a process group.
    if (child.name != "berth-shim") kill(-child.pid, SIGKILL);
  }
  if (!children.empty()) std::thread(Collect, std::move(children)).detach();
  return true;
}

}  // namespace berth::daemon
