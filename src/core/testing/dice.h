#pragma once

// Seeded random nodes, policies and jobs, small enough for the scan model.

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>

#include "base/text.h"
#include "core/node.h"
#include "core/policy.h"
#include "core/request.h"

namespace berth::core {

// How many seeds a property is tried with: `usual`, or what BERTH_SEEDS says.
inline int Seeds(int usual) {
  const char* text = std::getenv("BERTH_SEEDS");
  return text == nullptr ? usual : ParseNumber<int>(text).value_or(usual);
}

class Dice {
 public:
  // If `pooled`, nodes have islands, priorities and venues, and some roles have bars.
  explicit Dice(uint64_t seed, bool pooled = false) : random_(seed), pooled_(pooled) {}

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  bool OneIn(int64_t times) { return Below(times) == 0; }
  template <typename T>
  T Among(std::initializer_list<T> values) {
    return values.begin()[Below(std::ssize(values))];
  }
  template <typename Map>
  auto& EntryOf(Map& map) {
    return *std::next(map.begin(), Below(std::ssize(map)));
  }

  Node DrawNode(const std::string& name) {
    Node node{
        .name = name,
        .resources = {{"cpu", Among({16, 32, 64}) * 1000}, {"memory", Among({64, 256}) * kGi}}};
    const std::string product = DrawProduct();
    node.gpus.assign(Among({0, 2, 4, 4, 8}), product);
    if (OneIn(6)) node.gpus.insert(node.gpus.end(), 2, DrawProduct());
    if (!OneIn(8)) node.labels["rack"] = std::to_string(Below(3));
    if (!OneIn(3)) node.labels["disk"] = Among({"ssd", "ssd", "hdd"});
    if (OneIn(4)) node.resources.push_back({"pods", 2 + Below(4)});
    if (OneIn(2)) node.resources.push_back({"nic", 1 + Below(3)});
    if (OneIn(8)) node.taints.push_back({"special"});
    if (!pooled_) return node;
    node.island = Among({"", "far"});
    node.priority = Below(3);
    node.venue = std::to_string(node.priority);
    return node;
  }

  Role DrawRole() {
    Role role{.count = Among({1, 1, 1, 2, 3}),
              .resources = {{"cpu", 500 * Below(OneIn(4) ? 40 : 12)}, {"memory", Below(40) * kGi}},
              .gpu_milli = Among({0, 30, 250, 333, 700, 1000, 1000, 1000, 2000, 2000, 4000})};
    if (OneIn(8)) role.resources.push_back({"nic", 1});
    if (OneIn(4)) role.gpu_types = {DrawProduct(), DrawProduct()};
    if (OneIn(8)) role.node_selector["disk"] = "ssd";
    if (OneIn(3)) role.tolerations.push_back({"special"});
    if (OneIn(8)) role.topology.required = Among({"rack", "host", "disk"});
    if (pooled_ && OneIn(4)) {
      role.rules.constraints = {
          {.kind = NodeConstraint::Kind::kBar, .barred = {std::to_string(Below(3))}}};
    }
    return role;
  }

  Request DrawRequest(JobId id, Time now) {
    Request request{.id = id,
                    .queue = Among({"a", "b", "b1", "b2", "c"}),
                    .user = Among({"x", "y", "z"}),
                    .submitted = now,
                    .preemptible = OneIn(2),
                    .roles = {DrawRole()}};
    if (OneIn(5)) request.roles.push_back(DrawRole());
    if (!OneIn(6)) request.limit = std::chrono::minutes(10 + Below(300));
    if (OneIn(6)) request.topology.required = "rack";
    if (OneIn(6)) request.topology.preferred = Among({"rack", "disk"});
    if (OneIn(8)) request.excluded_nodes = {Among({"n1", "n2", "n3"})};
    if (OneIn(8)) request.avoided_nodes = {Among({"n1", "n2", "n3"})};
    return request;
  }

  Policy DrawPolicy(bool guarantees) {
    Policy policy{
        .order = Among({Order::kFair, Order::kFair, Order::kEasy, Order::kFcfs, Order::kShortest}),
        .ageing = std::chrono::hours(1 + Below(8)),
        .queues = {{"a"}, {"b"}, {"b1", "b"}, {"b2", "b"}}};
    if (OneIn(2)) policy.topology = {{"rack", "rack"}};
    for (Queue& queue : policy.queues) {
      queue.weight = Among({0.0, 1.0, 1.0, 3.0, 1e7});
      if (guarantees && !OneIn(3)) queue.guarantee.gpu_milli = Below(7) * 1000;
      if (guarantees && OneIn(6)) queue.guarantee.gpu_types = {{"h100", Below(5) * 1000}};
      if (OneIn(4)) queue.limit.gpu_milli = (6 + Below(8)) * 1000;
      if (OneIn(6)) queue.limit.gpu_types = {{"h100", (4 + Below(4)) * 1000}};
      if (OneIn(6)) queue.limit.resources = {{"pods", 3 + Below(6)}};
      if (OneIn(6)) queue.user_limit.gpu_milli = (2 + Below(6)) * 1000;
      if (OneIn(6)) queue.packing = Packing::kSpread;
      if (OneIn(10)) queue.node_selector["disk"] = "ssd";
    }
    return policy;
  }

 private:
  static constexpr int64_t kGi = int64_t{1} << 30;

  std::string DrawProduct() { return Among({"h100", "h100", "a100"}); }

  std::mt19937_64 random_;
  bool pooled_;
};

}  // namespace berth::core
