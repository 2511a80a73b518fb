#include "control/explain/headroom.h"

#include <algorithm>
#include <utility>

#include "base/quantity.h"
#include "core/explanation.h"

namespace berth::control {
namespace {

// Beyond any limit, and far from overflow.
constexpr int64_t kMostAmount = int64_t{1} << 60;

template <typename Totals>
void Add(Totals& totals, std::string_view resource, int64_t amount, int count = 1) {
  int64_t& total = totals[std::string(resource)];
  total = std::min(kMostAmount, total + std::min(amount, kMostAmount / count) * count);
}

size_t KindOf(const core::Request& job) {
  size_t kind = 0;
  const auto mix = [&kind](size_t part) { kind = 31 * kind + part; };
  for (const core::Role& role : job.roles) {
    mix(role.gpu_milli);
    mix(role.tolerations.size());
    mix(role.rules.HashConstraints());
    for (const core::Amount& amount : role.resources) mix(amount.value);
    for (const auto& [key, value] : role.node_selector) mix(std::hash<std::string>()(key + value));
  }
  return kind;
}

template <typename Totals>
bool Exceeds(const core::Quota& limit, const Totals& demand, Totals used) {
  const auto exceeds = [&](std::string_view resource, int64_t allowed) {
    const auto wanted = demand.find(resource);
    return wanted != demand.end() && wanted->second > 0 &&
           used[wanted->first] + wanted->second > allowed;
  };
  return (limit.gpu_milli && exceeds(core::kGpu, *limit.gpu_milli)) ||
         std::ranges::any_of(limit.resources, [&](const core::Amount& allowed) {
           return exceeds(allowed.resource, allowed.value);
         });
}

}  // namespace

Headroom::Headroom(std::vector<core::QueueView> queues) {
  for (core::QueueView& view : queues) {
    limited_ |= view.queue.limit != core::Quota() || view.queue.user_limit != core::Quota();
    const std::string name = view.queue.name;
    queues_[name] = std::move(view);
  }
}

const std::string* Headroom::Take(const core::Request& job) {
  Totals demand;
  for (const core::Role& role : job.roles) {
    Add(demand, core::kGpu, role.gpu_milli, role.count);
    Add(demand, kPods, 1, role.count);
    for (const auto& [resource, amount] : role.resources) Add(demand, resource, amount, role.count);
  }
  const size_t kind = KindOf(job);
  std::vector<Totals*> charged;
  for (auto at = queues_.find(job.queue); at != queues_.end();
       at = queues_.find(at->second.queue.parent)) {
    const auto& [name, view] = *at;
    Totals& by_all = taken_[{name, "", kind}];
    Totals& by_user = taken_[{name, job.user, kind}];
    Totals used = by_all;
    Add(used, core::kGpu, view.used_gpu_milli);
    for (const auto& [resource, amount] : view.used) Add(used, resource, amount);
    if (Exceeds(view.queue.limit, demand, used) ||
        Exceeds(view.queue.user_limit, demand, by_user)) {
      return &name;
    }
    charged.insert(charged.end(), {&by_all, &by_user});
  }
  for (Totals* totals : charged) {
    for (const auto& [resource, amount] : demand) Add(*totals, resource, amount);
  }
  return nullptr;
}

}  // namespace berth::control
