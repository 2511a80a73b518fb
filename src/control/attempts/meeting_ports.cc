#include "control/attempts/meeting_ports.h"

#include <algorithm>

namespace berth::control {
namespace {

// Below the ports that Linux picks by itself.
constexpr uint32_t kFirstMasterPort = 20000;
constexpr uint32_t kMasterPorts = 10000;

}  // namespace

int MeetingPorts(const JobRecord& job) {
  const auto& roles = job.definition.spec().roles();
  return roles.size() * (std::ranges::any_of(roles, &v1::Role::mpi) ? 2 : 1);
}

MasterPorts::MasterPorts(uint64_t seed) : next_(seed % kMasterPorts) {}

uint32_t MasterPorts::Take(JobId job, int count) {
  uint32_t port = 0;
  const auto overlaps = [&](const auto& other) {
    return port < other.second.second && other.second.first < port + count;
  };
  for (uint32_t tried = 0; tried < kMasterPorts; tried += count) {
    if (next_ + count > kMasterPorts) next_ = 0;
    port = kFirstMasterPort + std::exchange(next_, next_ + count);
    if (std::ranges::none_of(taken_, overlaps)) break;
  }
  Restore(job, port, count);
  return port;
}

void MasterPorts::Restore(JobId job, uint32_t port, int count) {
  if (port != 0) taken_[job] = {port, port + count};
}

}  // namespace berth::control
