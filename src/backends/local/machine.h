#pragma once

// What this machine has, and the node that it is reported as.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "berth/internal/backend.pb.h"

namespace berth::backends::local {

struct Gpus {
  // The product name of each that this server may use.
  std::vector<std::string> products;
  // What CUDA_VISIBLE_DEVICES calls each. It can be longer, where nvidia-smi does not work.
  std::vector<std::string> ids;
  // The machine has some, even if the server may use none.
  bool present = false;

  // Also for devices that only the config declares.
  std::string Id(size_t device) const;
};

struct Machine {
  std::string name;
  int64_t cpu_milli = 0;
  int64_t memory_bytes = 0;
  // The server's own memory cgroup, if it is known.
  std::string cgroup;
  Gpus gpus;
  // How many replicas the server has open files for.
  int64_t max_replicas = 0;
};

// All but the GPUs.
Machine FindMachine();

// Asks nvidia-smi, and so blocks. A failure is logged, and finds none.
Gpus FindGpus(Duration timeout);
// `listing` has lines of "INDEX, UUID, NAME". `visible` is the server's CUDA_VISIBLE_DEVICES.
Gpus ParseGpus(std::string_view listing, std::optional<std::string_view> visible);

// `overrides` is part of a checked config.
internal::Node DescribeNode(const Machine& machine, const v1::MachineConfig& overrides);

}  // namespace berth::backends::local
