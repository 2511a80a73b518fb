#include "core/quotas.h"

#include <algorithm>

namespace berth::core {
namespace {

// What is committed when nothing runs: all guarantees. Beside it, what `amount` in `asking` adds.
int64_t IdleCommitment(const Queues& queues, const QueueState& queue, size_t dimension,
                       const QueueState* asking, int64_t amount) {
  int64_t below = &queue == asking ? amount : 0;
  for (const auto& child : queues.all()) {
    if (child->parent == &queue) below += IdleCommitment(queues, *child, dimension, asking, amount);
  }
  return std::max(below, queue.owed[dimension]);
}

// The products that a role could run on.
struct Options {
  int role = 0;
  int64_t gpu_milli = 0;
  std::vector<ProductId> products;
};

bool HasNodeWith(const Cluster& cluster, Shape& shape, ProductId product) {
  const NodeSet& nodes = shape.Nodes(cluster);
  for (size_t node = nodes.find_first(); node != NodeSet::npos; node = nodes.find_next(node)) {
    const Room& room = cluster.empty_room(static_cast<NodeId>(node));
    if (std::ranges::count(shape.ProductsIn(cluster, room), product) > 0) return true;
  }
  return false;
}

// For the roles that have some, those with the fewest first.
std::vector<Options> OptionsOf(const Cluster& cluster, const Form& form) {
  std::vector<Options> roles;
  for (int role = 0; role < std::ssize(form.parts); ++role) {
    Shape& shape = *form.parts[role].shape;
    if (shape.needs.devices == 0 || shape.needs.devices > kMaxDevices) continue;
    Options options{role, shape.needs.gpu_milli() * form.parts[role].count};
    for (ProductId product = 0; product < std::ssize(cluster.products()); ++product) {
      // Quota that is counted for one role is kept from the others, so it must be of use to it.
      if (cluster.capacity().products[product] > 0 &&
          shape.Preference(cluster, product) != Shape::kUnwanted &&
          (form.parts.size() == 1 || HasNodeWith(cluster, shape, product))) {
        options.products.push_back(product);
      }
    }
    if (!options.products.empty()) roles.push_back(std::move(options));
  }
  std::ranges::sort(roles, {},
                    [](const Options& each) { return std::pair(each.products.size(), each.role); });
  return roles;
}

}  // namespace

bool Quotas::Applies(const Job& job) const {
  return (job.account->queue->limited || (queues_.has_guarantees() && !job.preemptible)) &&
         !job.outside_quotas;
}

template <typename Refuses>
bool Quotas::BanProducts(const Form& form, Bans& bans, Refuses refuses) {
  std::vector<Options> roles = OptionsOf(cluster_, form);
  for (auto role = roles.begin(); role != roles.end(); ++role) {
    std::erase_if(role->products, [&](ProductId product) {
      Usage usage = form.demand;
      for (const Options& each : std::span(roles.begin(), role)) {
        const bool same = std::ranges::count(each.products, product) > 0;
        usage.products.Add(same ? product : each.products[0], each.gpu_milli);
      }
      usage.products.Add(product, role->gpu_milli);
      const bool refused = refuses(usage);
      if (refused) bans.Add(role->role, product);
      return refused;
    });
    if (role->products.empty()) return false;
  }
  return true;
}

Admission Quotas::Admit(const Job& job, Moment moment) {
  Admission admission;
  if (!Applies(job)) return admission;
  admission.breach = Check(job, job.form->demand, moment);
  if (admission.breach || !queues_.has_types()) return admission;
  std::optional<Breach> last;
  const bool some_left = BanProducts(*job.form, admission.bans, [&](const Usage& usage) {
    last = Check(job, usage, moment);
    if (!admission.ban_reason) admission.ban_reason = last;
    return last.has_value();
  });
  if (!some_left) admission.breach = last;
  return admission;
}

bool Quotas::Allows(const Job& job, const Slots& slots, Moment moment) {
  return !Applies(job) || !Check(job, UsageOf(slots), moment);
}

Entitlement Quotas::Entitle(const Job& job, Moment moment) {
  for (const QueueState* queue = job.account->queue; queue->guaranteed; queue = queue->parent) {
    if (queue->guarantee.empty()) continue;
    Usage taken;
    if (moment != Moment::kEver) {
      taken = queue->tally.used;
      taken.Add(queue->tally.shift, 1);
    }
    const auto outside = [&](const Usage& usage) { return !WithinGuarantee(*queue, taken, usage); };
    Entitlement entitlement{queue};
    const bool by_product = queues_.has_types() && job.form->demand.resources[kGpuId] > 0;
    if (by_product ? BanProducts(*job.form, entitlement.bans, outside)
                   : !outside(job.form->demand)) {
      return entitlement;
    }
  }
  return {};
}

bool Quotas::WithinGuarantee(const QueueState& queue, const Usage& taken, const Usage& usage) {
  bool covered = false;
  for (const Bound& bound : queue.guarantee) {
    const int64_t needed = queues_.Measure(bound.dimension, usage);
    if (needed == 0) continue;
    if (queues_.Measure(bound.dimension, taken) + needed > bound.amount) return false;
    covered |=
        usage.resources[kGpuId] == 0 || queues_.dimensions()[bound.dimension].resource == kGpuId;
  }
  return covered;
}

QuotaFacts Quotas::Describe(const Breach& breach) const {
  const Dimension& dimension = queues_.dimensions()[breach.dimension];
  return {.queue = breach.queue->config.name,
          .resource = cluster_.ResourceName(dimension.resource),
          .gpu_type = dimension.gpu_type,
          .allowed = breach.allowed,
          .used = breach.used,
          .needed = breach.needed};
}

std::optional<Breach> Quotas::Check(const Job& job, const Usage& usage, Moment moment) {
  for (const Account* account = job.account; account != nullptr; account = account->parent) {
    const QueueState& queue = *account->queue;
    auto breach = CheckBounds(queue.limit, queue.tally, usage, moment);
    if (!breach) {
      breach = CheckBounds(queue.user_limit, account->tally, usage, moment);
      if (breach) breach->cause = Cause::kUserLimit;
    }
    if (breach) {
      breach->queue = &queue;
      return breach;
    }
  }
  if (job.preemptible) return std::nullopt;
  if (moment == Moment::kSettled) queues_.ImagineSettled(1);
  auto breach = CheckLending(job, usage, moment);
  if (moment == Moment::kSettled) queues_.ImagineSettled(-1);
  return breach;
}

std::optional<Breach> Quotas::CheckBounds(const std::vector<Bound>& bounds, const Tally& tally,
                                          const Usage& usage, Moment moment) {
  for (const Bound& bound : bounds) {
    const int64_t needed = queues_.Measure(bound.dimension, usage);
    if (needed == 0) continue;
    int64_t used = 0;
    if (moment != Moment::kEver) {
      const int64_t shift = queues_.Measure(bound.dimension, tally.shift);
      used = queues_.Measure(bound.dimension, tally.used) +
             queues_.Measure(bound.dimension, tally.reserved) +
             (moment == Moment::kNow ? std::max<int64_t>(shift, 0) : shift);
    }
    if (used + needed > bound.amount) {
      return Breach{
          .dimension = bound.dimension, .allowed = bound.amount, .used = used, .needed = needed};
    }
  }
  return std::nullopt;
}

int64_t Quotas::Capacity(size_t dimension) {
  return queues_.Measure(dimension, cluster_.capacity()) -
         queues_.Measure(dimension, cluster_.relet()) +
         queues_.Measure(dimension, cluster_.to_come());
}

// Work that cannot be evicted may use its own guarantees, and what is guaranteed to nobody: of the
// cluster, and of each limit that it shares with other queues.
std::optional<Breach> Quotas::CheckLending(const Job& job, const Usage& usage, Moment moment) {
  const QueueState& queue = *job.account->queue;
  for (size_t dimension = 0; dimension < queues_.dimensions().size(); ++dimension) {
    if (!queues_.dimensions()[dimension].guaranteed) continue;
    const int64_t needed = queues_.Measure(dimension, usage);
    if (needed == 0) continue;
    for (const QueueState* above = queue.parent; above != nullptr; above = above->parent) {
      const auto limit = std::ranges::find(above->limit, dimension, &Bound::dimension);
      if (above->parent != nullptr && limit == above->limit.end()) continue;
      int64_t committed = above->committed[dimension];
      int64_t beyond = Queues::CommitmentFor(queue, *above, dimension, needed);
      if (moment == Moment::kEver) {
        committed = IdleCommitment(queues_, *above, dimension, nullptr, 0);
        beyond = IdleCommitment(queues_, *above, dimension, &queue, needed) - committed;
      }
      const int64_t all = above->parent == nullptr ? Capacity(dimension) : limit->amount;
      const int64_t open = std::max<int64_t>(all - committed, 0);
      if (beyond > open) {
        return Breach{Cause::kGuaranteed, &queue, dimension, needed - beyond + open, 0, needed};
      }
    }
  }
  return std::nullopt;
}

}  // namespace berth::core
