#pragma once

// Which tasks of a step run on which of the job's nodes, and with which GPUs.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shim/card.h"

namespace berth::shim {

using Numbers = std::vector<uint32_t>;

// The part of `total` that falls to number `index` of `parts`. The first get what is left over.
inline uint32_t ShareOf(uint32_t total, uint32_t parts, uint32_t index) {
  return total / parts + (index < total % parts ? 1 : 0);
}

// For each node, the tasks that srun starts there by default. In a role without Slurm that is one
// for each GPU, or else for each CPU.
Numbers TasksByNode(const Card& card);
// No fewer than its tasks need, whatever the job was given.
uint32_t CpusOnNode(const Card& card);
// As in "3,2(x2)".
std::string FoldCounts(const Numbers& counts);

// What a step asks for.
struct Wish {
  uint32_t nodes = 1;
  uint32_t tasks = 1;
  // Ranks.
  Numbers required;
  Numbers excluded;
  uint32_t cpus_per_task = 1;
  // With neither, it sees all the node's GPUs and holds none.
  uint32_t gpus_per_task = 0;
  uint32_t gpus_per_node = 0;
  // It waits until no other such step has its CPUs and GPUs.
  bool exact = false;
  // Only srun's steps count.
  bool numbered = false;

  static void Fields(auto& coder, auto& self) {
    coder(self.nodes, self.tasks, self.required, self.excluded, self.cpus_per_task,
          self.gpus_per_task, self.gpus_per_node, self.exact, self.numbered);
  }
};

// A step's part of one node.
struct Seat {
  uint32_t rank = 0;
  uint32_t tasks = 0;
  // Positions among the node's.
  Numbers gpus;
  // Where its shim listens.
  std::string address;
  uint32_t port = 0;
  // Only when it joins.
  std::string hostname;

  static void Fields(auto& coder, auto& self) {
    coder(self.rank, self.tasks, self.gpus, self.address, self.port, self.hostname);
  }
};

struct Grant {
  uint32_t step = 0;
  // In rank order.
  std::vector<Seat> seats;

  static void Fields(auto& coder, auto& self) { coder(self.step, self.seats); }
};

// What the steps that run have taken of the job's nodes.
class Ledger {
 public:
  Ledger(uint32_t nodes, uint32_t cpus, uint32_t gpus);

  // Prefers the nodes and GPUs with the fewest tasks. Nothing if the step has to wait.
  std::optional<Grant> Take(const Wish& wish);
  void Release(const Wish& wish, const Grant& grant) { Count(wish, grant, -1); }

 private:
  struct Use {
    int64_t tasks = 0;
    // By exact steps: a node's CPUs, or whether a GPU is taken.
    int64_t held = 0;
  };

  uint32_t CpusFor(const Wish& wish, uint32_t tasks) const;
  uint32_t GpusFor(const Wish& wish, uint32_t tasks) const;
  bool HasRoom(const Wish& wish, uint32_t rank) const;
  Numbers PickGpus(const Wish& wish, const Seat& seat) const;
  void Count(const Wish& wish, const Grant& grant, int sign);

  uint32_t cpus_;
  uint32_t gpus_;
  std::vector<Use> nodes_;
  // Those of node 0, then of node 1 and so on.
  std::vector<Use> devices_;
  uint32_t steps_ = 0;
};

// For each seat, the numbers of its tasks.
std::vector<Numbers> DealTasks(const Grant& grant, bool cyclic);

}  // namespace berth::shim
