#pragma once

// What the operator decides: the order of work, the queues and the topology.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/node.h"

namespace berth::core {

enum class Order {
  kFair,      // guarantee, priority, jobs past the ageing bound, least decayed use, age
  kFcfs,      // guarantee, priority, then age; nothing passes a blocked job
  kEasy,      // guarantee, priority, then age; later jobs backfill in that order
  kShortest,  // guarantee, priority, jobs past the ageing bound, least predicted work
};

enum class Packing { kPack, kSpread };

struct GpuTypeAmount {
  std::string type;  // matched as in Role::gpu_types
  int64_t milli = 0;

  bool operator==(const GpuTypeAmount&) const = default;
};

// What a quota leaves out is unlimited in a limit, and not guaranteed in a guarantee.
struct Quota {
  // "pods" counts running replicas.
  Amounts resources;
  std::optional<int64_t> gpu_milli;  // of all types together
  std::vector<GpuTypeAmount> gpu_types;

  bool operator==(const Quota&) const = default;
};

// A queue's use includes that of the queues below it. Jobs may wait in any queue of the tree.
struct Queue {
  std::string name;
  std::string parent;  // empty at the top
  // Its part of the fair share among its siblings. With 0 it comes after all of them.
  double weight = 1;
  Quota guarantee;
  Quota limit;
  Quota user_limit;  // for each user by themselves
  Packing packing = Packing::kPack;
  // Jobs of this queue, and of those below it, run only on nodes with these labels.
  Labels node_selector;

  bool operator==(const Queue&) const = default;
};

struct TopologyLevel {
  std::string name;
  std::string label;

  bool operator==(const TopologyLevel&) const = default;
};

struct Policy {
  Order order = Order::kFair;
  // A job that has waited this long goes before all younger ones of its priority.
  Duration ageing = std::chrono::hours(36);
  // Past use counts half after this long.
  Duration half_life = std::chrono::hours(24 * 7);
  // A reservation behind work with no limit holds its room this long, then lapses for a while.
  Duration reservation_patience = std::chrono::hours(4);
  Duration reservation_lapse = std::chrono::hours(1);
  std::vector<Queue> queues;
  // Widest first, without "host". Empty: the levels that the clouds' own labels describe.
  std::vector<TopologyLevel> topology;

  bool operator==(const Policy&) const = default;
};

}  // namespace berth::core
