#include "shim/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>

namespace berth::shim {
namespace {

std::vector<pid_t> NumberedEntries(const std::string& folder) {
  std::vector<pid_t> numbers;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return numbers;
  while (const dirent* entry = readdir(listing)) {
    const auto number = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (number > 0) numbers.push_back(number);
  }
  closedir(listing);
  return numbers;
}

std::string ChildrenPath(pid_t pid, pid_t thread) {
  return ProcPath(pid, "task/" + std::to_string(thread) + "/children");
}

void AppendChildren(pid_t pid, std::vector<pid_t>& found) {
  for (const pid_t thread : Threads(pid)) {
    std::string list = Contents(ChildrenPath(pid, thread));
    char* rest = list.data();
    while (const auto child = static_cast<pid_t>(std::strtol(rest, &rest, 10))) {
      found.push_back(child);
    }
  }
}

std::multimap<int64_t, pid_t> AllByParent() {
  std::multimap<int64_t, pid_t> processes;
  for (const pid_t pid : AllProcesses()) {
    const auto parent = NumberAfter("PPid:", Contents(ProcPath(pid, "status")));
    if (parent) processes.emplace(*parent, pid);
  }
  return processes;
}

}  // namespace

std::string Contents(int fd) {
  std::string text;
  std::array<char, 8192> buffer;
  ssize_t size = 0;
  while ((size = pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(text.size()))) > 0) {
    text.append(buffer.data(), size);
  }
  return text;
}

std::string Contents(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return "";
  std::string text = Contents(fd);
  close(fd);
  return text;
}

std::optional<int64_t> NumberAfter(std::string_view label, const std::string& text) {
  for (size_t at = text.find(label); at != std::string::npos; at = text.find(label, at + 1)) {
    if (at > 0 && text[at - 1] != '\n') continue;
    const char* begin = text.c_str() + at + label.size();
    char* end = nullptr;
    const int64_t number = std::strtoll(begin, &end, 10);
    if (end != begin) return number;
  }
  return std::nullopt;
}

std::string ProcPath(pid_t pid, std::string_view file) {
  return ("/proc/" + std::to_string(pid) + "/").append(file);
}

int ShellCode(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

std::vector<pid_t> AllProcesses() { return NumberedEntries("/proc"); }

std::vector<pid_t> Threads(pid_t pid) { return NumberedEntries(ProcPath(pid, "task")); }

std::vector<int> OwnDescriptors() { return NumberedEntries("/proc/self/fd"); }

bool IsZombie(pid_t pid) {
  const std::string status = Contents(ProcPath(pid, "status"));
  return status.contains("\nState:\tZ") && NumberAfter("Threads:", status) <= 1;
}

std::vector<pid_t> Descendants() {
  const pid_t self = getpid();
  // Not every kernel lists children. Reading all processes is far slower.
  const bool listed = access(ChildrenPath(self, self).c_str(), R_OK) == 0;
  auto by_parent = listed ? std::multimap<int64_t, pid_t>() : AllByParent();
  std::vector<pid_t> found = {self};
  for (size_t i = 0; i < found.size(); ++i) {
    if (listed) AppendChildren(found[i], found);
    while (const auto child = by_parent.extract(found[i])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

bool DescendsFrom(pid_t pid, pid_t ancestor) {
  while (pid > 0 && pid != ancestor) {
    pid = static_cast<pid_t>(NumberAfter("PPid:", Contents(ProcPath(pid, "status"))).value_or(0));
  }
  return pid == ancestor;
}

void TagOwnProcess(uint64_t tag) {
  rlimit limit{};
  getrlimit(RLIMIT_LOCKS, &limit);
  limit.rlim_cur = tag;
  setrlimit(RLIMIT_LOCKS, &limit);
}

std::vector<pid_t> TaggedProcesses(uint64_t tag) {
  std::vector<pid_t> found;
  for (const pid_t pid : AllProcesses()) {
    const auto mark = NumberAfter("Max file locks", Contents(ProcPath(pid, "limits")));
    if (mark == static_cast<int64_t>(tag) && !IsZombie(pid)) found.push_back(pid);
  }
  return found;
}

}  // namespace berth::shim
