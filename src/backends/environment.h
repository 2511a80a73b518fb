#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/internal/backend.pb.h"

namespace berth::backends {

// How the replicas of one role reach each other.
struct Rendezvous {
  // In rank order.
  std::vector<std::string> hosts;
  int master_port = 0;
};

// The variables that Berth sets for a replica, with its role's own `env` on top. `roles` has an
// entry for each role of `start`. Raw bytes in values are still escaped. `picked_port` is what
// the backend chose for a role whose `port` is 0; without it, that is the role's MASTER_PORT.
std::map<std::string, std::string> ReplicaEnvironment(const internal::Start& start, int replica,
                                                      const std::vector<Rendezvous>& roles,
                                                      int picked_port = 0);

// The name of the variable that lists a role's hosts.
std::string RoleHostsVariable(const std::string& role);

// Variables that describe a replica, and that ReplicaEnvironment sets only for some. A job that is
// submitted from inside another must not inherit them.
bool IsReplicaVariable(std::string_view name);
// The same for those of an sbatch job or of a role with `mpi`, which in other places are the
// user's.
bool IsGangVariable(std::string_view name);

}  // namespace berth::backends
