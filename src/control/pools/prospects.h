#pragma once

#include <map>
#include <optional>
#include <string>

#include "control/pools/sites.h"
#include "core/scheduler.h"

namespace berth::control {

// Sized pools as they would be at their largest.
class Prospects {
 public:
  Prospects(const Rules& rules, const Sites& sites) : rules_(rules), sites_(sites) {}

  // See Pools::Prospect.
  core::Node NodeOf(const PoolRules& pool) const;
  // These are as in core::Scheduler.
  bool CouldHold(const PoolRules& pool, const core::Request& request);
  std::optional<core::Amounts> ProportionalShare(const PoolRules& pool, const core::Role& role,
                                                 std::string_view queue);
  void SetLabels(const std::string& pool, const core::Labels& labels) { labels_[pool] = labels; }
  void OnRulesChanged();

 private:
  struct Grown {
    core::Node pattern;
    core::Scheduler scheduler;
    int64_t nodes = 0;
  };

  // It gets no more nodes than some job has had replicas.
  core::Scheduler& Grow(const PoolRules& pool, int64_t replicas);

  const Rules& rules_;
  const Sites& sites_;
  // Both are by pool.
  std::map<std::string, core::Labels> labels_;
  std::map<std::string, Grown> grown_;
};

}  // namespace berth::control
