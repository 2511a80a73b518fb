#include "shim/memory_limit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "shim/processes.h"

namespace berth::shim {
namespace {

bool Set(const std::string& path, int64_t value) {
  const int fd = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (fd < 0) return false;
  const std::string text = std::to_string(value);
  const bool written = write(fd, text.data(), text.size()) > 0;
  close(fd);
  return written;
}

// Pages of files are left out, since the kernel could drop them.
int64_t ResidentBytes(pid_t pid) {
  const std::string status = Contents(ProcPath(pid, "status"));
  return 1024 * (NumberAfter("RssAnon:", status).value_or(0) +
                 NumberAfter("RssShmem:", status).value_or(0));
}

// Slower, but a page that forked workers share is counted once among them.
int64_t ProportionalBytes(pid_t pid) {
  const std::string rollup = Contents(ProcPath(pid, "smaps_rollup"));
  const auto anonymous = NumberAfter("Pss_Anon:", rollup);
  if (!anonymous) return ResidentBytes(pid);
  return 1024 * (*anonymous + NumberAfter("Pss_Shmem:", rollup).value_or(0));
}

int64_t Sum(const std::vector<pid_t>& processes, int64_t (*measure)(pid_t)) {
  int64_t bytes = 0;
  for (const pid_t pid : processes) bytes += measure(pid);
  return bytes;
}

}  // namespace

MemoryLimit::MemoryLimit(int64_t bytes, const std::string& cgroup) : bytes_(bytes) {
  if (bytes == 0 || cgroup.empty() || mkdir(cgroup.c_str(), 0755) != 0) return;
  if (Set(cgroup + "/memory.max", bytes)) {
    Set(cgroup + "/memory.swap.max", 0);
    events_ = cgroup + "/memory.events";
  } else if (Set(cgroup + "/memory.limit_in_bytes", bytes)) {
    Set(cgroup + "/memory.memsw.limit_in_bytes", bytes);
    events_ = cgroup + "/memory.oom_control";
  } else {
    rmdir(cgroup.c_str());
    return;
  }
  cgroup_ = cgroup;
}

MemoryLimit::~MemoryLimit() {
  if (!cgroup_.empty()) rmdir(cgroup_.c_str());
}

void MemoryLimit::Enter() const {
  if (!cgroup_.empty()) Set(cgroup_ + "/cgroup.procs", 0);
}

bool MemoryLimit::Exceeded() const {
  if (bytes_ == 0) return false;
  if (!cgroup_.empty()) {
    if (NumberAfter("oom_kill ", Contents(events_)) > 0) return true;
    // It is empty if the child was not let in.
    if (!Contents(cgroup_ + "/cgroup.procs").empty()) return false;
  }
  const std::vector<pid_t> processes = Descendants();
  // Shares rise while sharers exit or are read, so one high reading proves nothing.
  return Sum(processes, ResidentBytes) > bytes_ && Sum(processes, ProportionalBytes) > bytes_ &&
         Sum(processes, ProportionalBytes) > bytes_;
}

}  // namespace berth::shim
