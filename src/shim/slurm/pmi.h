#pragma once

// The server's side of PMI-1, by which the ranks of MPICH and its relatives find each other.
// Without it each task of `srun ./program` would take itself for the only one.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shim/slurm/layout.h"

namespace berth::shim {

class PmiServer {
 public:
  static constexpr uint32_t kEveryTask = UINT32_MAX;

  struct Reply {
    uint32_t task;
    std::string line;
  };

  // For each task, a number for its node.
  explicit PmiServer(const Numbers& nodes);

  // Takes any bytes that `task` wrote.
  std::vector<Reply> Feed(uint32_t task, std::string_view bytes);
  void OnExit(uint32_t task);
  // Set once the step has to be ended.
  const std::string& failure() const { return failure_; }

 private:
  struct Rank {
    std::string partial;
    bool active = false;
  };

  Reply Answer(uint32_t task, std::string_view line);
  void CheckBarrier();

  std::vector<Rank> ranks_;
  std::map<std::string, std::string> values_;
  size_t at_barrier_ = 0;
  // One that has ended, and so will reach no barrier.
  std::optional<uint32_t> absent_;
  std::string failure_;
};

}  // namespace berth::shim
