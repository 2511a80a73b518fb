#pragma once

// How a replica is run: as whom, where, and with which environment and limits.

#include <cstdint>
#include <string>
#include <vector>

#include "backends/local/accounts.h"
#include "backends/local/local_backend.h"
#include "backends/local/machine.h"
#include "berth/internal/backend.pb.h"
#include "shim/protocol.h"

namespace berth::backends::local {

// The machine's own name need not resolve, and this one always does.
inline constexpr const char* kHost = "localhost";

// In bytes; 0 for none.
int64_t MemoryLimit(const internal::Start::Role& role);

// What a replica was given on this machine.
struct Allotment {
  // Its role's.
  int master_port = 0;
  // 0 if its role has no `port`.
  int port = 0;
  // Where its upload is unpacked. Empty if there is none.
  std::string work_folder;
};

// In rank order.
std::vector<std::string> RoleHosts(const internal::Start& start, int role);

// As nvidia-smi names them.
std::vector<std::string> GpuIds(const internal::Start::Replica& replica, const Gpus& gpus);

// That of a role with an image has no folder, and no variables but Berth's and the role's.
shim::Launch DescribeLaunch(const internal::Start& start, int replica, const Account& account,
                            LocalOptions::Place place, const Gpus& gpus,
                            const Allotment& allotment);

}  // namespace berth::backends::local
