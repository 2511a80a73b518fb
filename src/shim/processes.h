#pragma once

// Finding a replica's processes in /proc.

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::shim {

// Empty if it cannot be read.
std::string Contents(const std::string& path);
std::string Contents(int fd);
// The number that follows `label` at the start of a line.
std::optional<int64_t> NumberAfter(std::string_view label, const std::string& text);

std::string ProcPath(pid_t pid, std::string_view file);

// A status from waitpid, as a shell gives it.
int ShellCode(int status);

std::vector<pid_t> AllProcesses();
std::vector<pid_t> Threads(pid_t pid);
std::vector<int> OwnDescriptors();
bool IsZombie(pid_t pid);

// This process's children, their children and so on.
std::vector<pid_t> Descendants();

bool DescendsFrom(pid_t pid, pid_t ancestor);

// Marks this process and all that will descend from it, so that they can be found once their shim
// is gone. The mark is the soft RLIMIT_LOCKS, which Linux does not enforce. Unlike a session, a
// parent or an environment, it survives whatever a daemon does to detach itself.
void TagOwnProcess(uint64_t tag);
// Those that still run.
std::vector<pid_t> TaggedProcesses(uint64_t tag);
// The processes in a replica's container have a mark of their own, which the engine sets.
inline uint64_t ContainerTag(uint64_t tag) { return tag ^ 1; }
inline std::string ContainerName(uint64_t tag) { return "berth-" + std::to_string(tag); }

}  // namespace berth::shim
