#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/local/engine.h"
#include "backends/local/gang_folders.h"
#include "backends/local/launch.h"
#include "backends/local/local_backend.h"
#include "backends/local/machine.h"
#include "backends/local/ports.h"
#include "backends/local/replica.h"
#include "backends/local/replica_files.h"
#include "backends/local/work_folders.h"
#include "berth/internal/backend.pb.h"

namespace berth::backends::local {

// Whether a replica on this machine has an image.
bool NeedsEngine(const internal::Start& start);

// Starts and adopts the replicas of attempts.
class Launcher {
 public:
  struct Order {
    Gpus gpus;
    // Start nothing more.
    bool stopping = false;
    // The path of the attempt's upload, once that has been fetched.
    std::optional<Result<std::string>> archive;
    // As from EngineFinder.
    std::optional<Result<Engine>> engine;
  };

  Launcher(LocalOptions options, std::string cgroup);

  // The start time is in it, so that what is left from a deleted database is never adopted.
  static std::string Name(const internal::Start& start, int replica);
  // Thread-safe, and does not block.
  ReplicaFiles Files(const std::string& name) const;
  // Thread-safe. As in a Lease.
  void SetLease(int64_t end_micros) { lease_end_micros_ = end_micros; }
  // These two are thread-safe, and block.
  std::set<std::string> Names() const;
  void Remove(const std::string& name, const Result<Engine>& engine) const;

  // Blocks, and is for one thread. Gives an Arrival for each replica, or none if it needs the
  // archive or the engine first. It fails only if the disk is full, or if it cannot tell what an
  // earlier server did. In both cases it has started nothing, and may be tried again.
  Result<std::vector<Arrival>> Launch(const internal::Start& start, const Order& order);

 private:
  struct GangPorts {
    // Each role's MASTER_PORT, and then for each where its first replica's shim listens.
    std::vector<Port> by_role;
    std::vector<Port> by_replica;
  };

  Result<Account> ChooseAccount(const internal::Start& start) const;
  Result<shim::Launch> Contain(shim::Launch launch, const internal::Start& start, int index,
                               const Order& order, const std::string& gang_folder) const;
  Result<> TakePorts(const internal::Start& start, const std::vector<int>& unstarted,
                     GangPorts& ports);
  Result<Link> Spawn(const internal::Start& start, int index, const Order& order,
                     const Account& account, const GangPorts& ports) const;

  const LocalOptions options_;
  const std::string cgroup_;
  const WorkFolders work_;
  const GangFolders gangs_;
  Ports ports_;
  // Long past, until there is a Lease.
  std::atomic<int64_t> lease_end_micros_ = 1;
};

}  // namespace berth::backends::local
