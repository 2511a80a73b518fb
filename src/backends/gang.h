#pragma once

// A role with `mpi`, as every sbatch job has, runs under `berth-shim gang`.

#include <cstdint>
#include <string>
#include <vector>

#include "berth/internal/backend.pb.h"
#include "shim/card.h"

namespace berth::backends {

bool HasGang(const internal::Start& start);

// `hosts` are the role's, and `port` is where the first listens for the others.
shim::Card GangCard(const internal::Start& start, int role, std::vector<std::string> hosts,
                    uint32_t port);

// What comes before the role's own command. All are paths as the replica sees them.
std::vector<std::string> GangWords(const std::string& shim, const std::string& card,
                                   const std::string& folder, uint32_t rank);

}  // namespace berth::backends
