#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "core/views.h"

namespace berth::control {

// Tells which waiting jobs their queues' limits would let start if there were nodes for all, so
// that no nodes are bought for the rest. Only jobs that are alike compete for it: one that no new
// node could hold must not hide the others from the autoscaler.
class Headroom {
 public:
  Headroom() = default;
  explicit Headroom(std::vector<core::QueueView> queues);

  // False if no queue has a limit.
  bool limited() const { return limited_; }
  // Counts the job as started, unless that would pass a limit: then it names the queue. Null if
  // not.
  const std::string* Take(const core::Request& job);

 private:
  using Totals = std::map<std::string, int64_t, std::less<>>;

  std::map<std::string, core::QueueView> queues_;
  bool limited_ = false;
  // By queue, user (empty for all) and kind of job.
  std::map<std::tuple<std::string, std::string, size_t>, Totals> taken_;
};

}  // namespace berth::control
