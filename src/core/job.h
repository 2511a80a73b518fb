#pragma once

// The core's own record of a job.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/time.h"
#include "core/memory_pool.h"
#include "core/request.h"
#include "core/room.h"

namespace berth::core {

struct Account;
struct Form;
struct Job;
struct Line;

inline constexpr Duration kForever = Duration::max();
inline constexpr Time kNever = Time::max();

inline Duration LimitOf(const std::optional<Duration>& limit) {
  constexpr Duration kLongest = std::chrono::years(1000);
  return limit ? std::clamp(*limit, Duration::zero(), kLongest) : kForever;
}

inline Time After(Time start, Duration length) {
  return length == kForever ? kNever : start + length;
}

// One replica's place. A job's slots stand in the order of its replicas.
struct Slot {
  const Needs* needs = nullptr;  // owned by the job's form
  NodeId node = 0;
  // What quotas count it as. It stays, even if the core moves it to a device of another product.
  ProductId product = kNoProduct;
  DeviceNumbers devices;
  uint32_t position = 0;  // among the node's tenants
  int role = 0;
  bool ended = false;
  // Nobody said which devices it uses, so the core may count it against others.
  bool floating = false;
  // In this order, the job's replicas meet their relations.
  uint32_t turn = 0;
};

using Slots = SmallVector<Slot, 1>;

enum class Phase : uint8_t {
  kWaiting,
  kClaiming,  // it waits for the room of jobs that are stopping
  kRunning,
  kStopping,
};

// A job's place in a JobTree.
struct TreeLinks {
  Job* left = nullptr;
  Job* right = nullptr;
  Duration least_limit{};
  int64_t size = 0;
};

// An occupant is a running Job with no account.
struct Job {
  JobId id = 0;
  std::shared_ptr<Form> form;
  Account* account = nullptr;
  Duration limit = kForever;
  Time started;
  int32_t priority = 0;
  uint32_t position = 0;  // among the running jobs
  Phase phase = Phase::kWaiting;
  bool preemptible = false;
  bool endless = false;
  bool relet = false;
  bool is_protected = false;
  bool yields_to_priority = false;
  bool never_preempts = false;
  bool repairs = false;
  bool restarted = false;
  bool outside_quotas = false;
  uint8_t lapses = 0;  // of its reservation, so far
  uint64_t gang = 0;
  // `predicted` rests on neither a limit nor its user's history.
  bool guessed = true;
  Duration predicted{};
  uint64_t name_hash = 0;
  uint64_t start_pass = 0;
  Slots slots;
  Time submitted;
  Line* line = nullptr;
  std::array<TreeLinks, 2> links;

  static void* operator new(size_t bytes) { return TakeFromPool(bytes); }
  static void operator delete(void* job, size_t bytes) { ReturnToPool(job, bytes); }

  bool waiting() const { return phase == Phase::kWaiting || phase == Phase::kClaiming; }
  bool evictable() const { return preemptible || yields_to_priority; }
  bool foreign() const { return account == nullptr; }
  Time deadline() const { return After(started, limit); }
};

}  // namespace berth::core
