#include "control/nodes/quota_doubts.h"

#include <map>

#include "base/quantity.h"

namespace berth::control {
namespace {

// For each type that a quota names, and under "" for all types together.
std::map<std::string, int64_t> GuaranteedGpus(const core::Policy& policy) {
  std::map<std::string, int64_t> guaranteed;
  for (const core::Queue& queue : policy.queues) {
    for (const core::Quota* quota : {&queue.guarantee, &queue.limit, &queue.user_limit}) {
      const bool counts = quota == &queue.guarantee && queue.parent.empty();
      for (const auto& [type, milli] : quota->gpu_types) guaranteed[type] += counts ? milli : 0;
      if (counts && quota->gpu_milli > 0) guaranteed[""] += *quota->gpu_milli;
    }
  }
  return guaranteed;
}

}  // namespace

std::vector<std::string> QuotaDoubts(const core::Policy& policy, core::Scheduler& scheduler) {
  const std::map<std::string, int64_t> guaranteed = GuaranteedGpus(policy);
  if (guaranteed.empty()) return {};
  std::map<std::string, int64_t> present;
  for (const core::NodeView& view : scheduler.Nodes()) {
    for (const std::string& product : view.node.gpus) present[product] += kMilli;
  }

  std::vector<std::string> doubts;
  for (const auto& [type, milli] : guaranteed) {
    int64_t capacity = 0;
    for (const auto& [product, amount] : present) {
      if (type.empty() || core::GpuTypeMatches(type, product)) capacity += amount;
    }
    if (capacity == 0 && !type.empty()) {
      doubts.push_back(fmt::format("a quota names the GPU type {}, which no node has", type));
    } else if (milli > capacity) {
      doubts.push_back(fmt::format("queues are guaranteed {} {}, and the nodes have only {}",
                                   FormatMilli(milli), type.empty() ? "GPUs" : type,
                                   FormatMilli(capacity)));
    }
  }
  return doubts;
}

}  // namespace berth::control
