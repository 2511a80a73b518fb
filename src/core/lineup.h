#pragma once

// Calls up the first job of each line, in the order of the policy.

#include <optional>
#include <vector>

#include "core/state.h"

namespace berth::core {

// A tournament that follows the tree of queues: each queue's users and child queues compete by
// their own use, so that a start reorders only the queues above it.
class Lineup {
 public:
  explicit Lineup(State& state) : state_(state) {}

  // Begins again, with all queues or only those that have a guarantee.
  void Reset(bool guaranteed_only);
  // The job whose turn it is, or null. Once that has left its line, the next one there competes.
  Job* Peek();
  // Passes over the rest of the line of the job that Peek gave.
  void Skip();

 private:
  // One of `account` and `queue` is set.
  struct Entrant {
    Standing standing;
    Job* job = nullptr;
    Account* account = nullptr;
    QueueState* queue = nullptr;
    // For an account: where the line of `job` stood among its own.
    Standing cursor;

    bool operator<(const Entrant& other) const { return other.standing < standing; }
  };
  using Heap = std::vector<Entrant>;

  void Enter(Account& account, std::map<Standing, Line*>::const_iterator line);
  void Enter(QueueState& queue);
  Heap& HeapOf(const QueueState& queue) { return heaps_[queue.number]; }
  const Entrant& Leader();

  State& state_;
  std::vector<Heap> heaps_;  // by queue
  std::vector<QueueState*> entered_;
};

}  // namespace berth::core
