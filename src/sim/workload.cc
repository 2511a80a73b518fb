#include "sim/workload.h"

#include <utility>

#include "base/text.h"
#include "schema/config_rules.h"

namespace berth::sim {

std::string TraceJob::Queue() const {
  return spec.has_queue() ? spec.queue() : std::string(schema::kDefaultQueue);
}

Result<> Cluster::Add(internal::Node node) {
  if (!names_.insert(node.name()).second) {
    return Invalid("another node is named {}: rename one", Printable(node.name()));
  }
  nodes_.push_back(std::move(node));
  return {};
}

Result<> Cluster::AddAlike(const internal::Node& pattern, std::string_view prefix, int64_t count) {
  const int64_t wanted = std::ssize(nodes_) + count;
  if (wanted > kMostNodes) return Invalid("this makes over {} nodes: give fewer", kMostNodes);
  for (int64_t number = 0; std::ssize(nodes_) < wanted; ++number) {
    std::string name = fmt::format("{}-{}", prefix, number);
    if (names_.insert(name).second) nodes_.emplace_back(pattern).set_name(std::move(name));
  }
  return {};
}

}  // namespace berth::sim
