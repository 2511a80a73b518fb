#pragma once

#include <string>
#include <vector>

#include "backends/local/local_backend.h"
#include "backends/local/machine.h"
#include "backends/local/ports.h"
#include "backends/local/replica.h"
#include "backends/local/replica_files.h"
#include "berth/internal/backend.pb.h"

namespace berth::backends::local {

// Starts and adopts the replicas of attempts.
class Launcher {
 public:
  Launcher(LocalOptions options, std::string cgroup);

  // The start time is in it, so that what is left from a deleted database is never adopted.
  static std::string Name(const internal::Start& start, int replica);
  // Thread-safe, and does not block.
  ReplicaFiles Files(const std::string& name) const;

  // Blocks, and is for one thread. Gives an Arrival for each replica. It fails only if it cannot
  // tell what an earlier server did; it has then started nothing, and may be tried again.
  Result<std::vector<Arrival>> Launch(const internal::Start& start, const Gpus& gpus);

 private:
  const LocalOptions options_;
  const std::string cgroup_;
  Ports ports_;
};

}  // namespace berth::backends::local
