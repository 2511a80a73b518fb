#include "shim/slurm/layout.h"

#include <algorithm>

namespace berth::shim {
namespace {

bool Lists(const Numbers& numbers, uint32_t number) {
  return std::ranges::count(numbers, number) > 0;
}

// The positions of the `count` least of `loads`, ascending. Negative ones are passed over.
Numbers Least(const std::vector<int64_t>& loads, size_t count) {
  std::vector<uint64_t> order;
  for (size_t i = 0; i < loads.size(); ++i) {
    if (loads[i] >= 0) order.push_back(static_cast<uint64_t>(loads[i]) << 32 | i);
  }
  std::ranges::sort(order);
  order.resize(std::min(order.size(), count));
  for (uint64_t& each : order) each &= UINT32_MAX;
  std::ranges::sort(order);
  return {order.begin(), order.end()};
}

}  // namespace

Numbers TasksByNode(const Card& card) {
  const uint32_t by_size = card.gpus > 0 ? card.gpus : card.cpus;
  Numbers tasks(card.replicas(), card.slurm ? std::max(card.tasks_per_node, 1U) : by_size);
  for (uint32_t i = 0; i < tasks.size() && card.tasks > 0; ++i) {
    tasks[i] = ShareOf(card.tasks, tasks.size(), i);
  }
  return tasks;
}

uint32_t CpusOnNode(const Card& card) {
  return std::max(card.cpus, TasksByNode(card)[0] * std::max(card.cpus_per_task, 1U));
}

std::string FoldCounts(const Numbers& counts) {
  Words runs;
  for (size_t first = 0, end = 0; first < counts.size(); first = end) {
    while (end < counts.size() && counts[end] == counts[first]) ++end;
    runs.push_back(Decimal(counts[first]));
    if (end - first > 1) runs.back() += Cat({"(x", Decimal(end - first), ")"});
  }
  return Joined(runs, ",");
}

Ledger::Ledger(uint32_t nodes, uint32_t cpus, uint32_t gpus)
    : cpus_(cpus), gpus_(gpus), nodes_(nodes), devices_(size_t{nodes} * gpus) {}

// Neither is ever more than a node has, so every step gets its turn.
uint32_t Ledger::CpusFor(const Wish& wish, uint32_t tasks) const {
  return std::min<uint64_t>(uint64_t{tasks} * wish.cpus_per_task, cpus_);
}

uint32_t Ledger::GpusFor(const Wish& wish, uint32_t tasks) const {
  const uint64_t wanted = std::max<uint64_t>(uint64_t{tasks} * wish.gpus_per_task,  //
                                             wish.gpus_per_node);
  return std::min<uint64_t>(wanted, gpus_);
}

bool Ledger::HasRoom(const Wish& wish, uint32_t rank) const {
  if (!wish.exact) return true;
  const uint32_t tasks = ShareOf(wish.tasks, wish.nodes, 0);
  return nodes_[rank].held + CpusFor(wish, tasks) <= cpus_ &&
         PickGpus(wish, {.rank = rank, .tasks = tasks}).size() == GpusFor(wish, tasks);
}

Numbers Ledger::PickGpus(const Wish& wish, const Seat& seat) const {
  std::vector<int64_t> loads(gpus_);
  for (uint32_t i = 0; i < gpus_; ++i) {
    const Use& use = devices_[size_t{seat.rank} * gpus_ + i];
    loads[i] = wish.exact && use.held > 0 ? -1 : use.tasks;
  }
  return Least(loads, GpusFor(wish, seat.tasks));
}

std::optional<Grant> Ledger::Take(const Wish& wish) {
  if (wish.nodes == 0) return std::nullopt;
  std::vector<int64_t> loads(nodes_.size());
  for (uint32_t rank = 0; rank < loads.size(); ++rank) {
    const bool required = Lists(wish.required, rank);
    const bool fits = !Lists(wish.excluded, rank) && HasRoom(wish, rank);
    if (required && !fits) return std::nullopt;
    loads[rank] = required ? 0 : fits ? nodes_[rank].tasks + 1 : -1;
  }
  const Numbers ranks = Least(loads, wish.nodes);
  if (ranks.size() < wish.nodes) return std::nullopt;
  Grant grant{.step = wish.numbered ? steps_++ : 0, .seats = std::vector<Seat>(ranks.size())};
  for (uint32_t i = 0; i < ranks.size(); ++i) {
    Seat& seat = grant.seats[i];
    seat.rank = ranks[i];
    seat.tasks = ShareOf(wish.tasks, wish.nodes, i);
    seat.gpus = PickGpus(wish, seat);
  }
  Count(wish, grant, 1);
  return grant;
}

void Ledger::Count(const Wish& wish, const Grant& grant, int sign) {
  const int64_t holds = wish.exact ? sign : 0;
  for (const Seat& seat : grant.seats) {
    nodes_[seat.rank].tasks += int64_t{sign} * seat.tasks;
    nodes_[seat.rank].held += holds * CpusFor(wish, seat.tasks);
    for (const uint32_t gpu : seat.gpus) {
      Use& use = devices_[size_t{seat.rank} * gpus_ + gpu];
      use.tasks += sign;
      use.held += holds;
    }
  }
}

std::vector<Numbers> DealTasks(const Grant& grant, bool cyclic) {
  std::vector<Numbers> tasks(grant.seats.size());
  uint32_t before = 0;
  for (uint32_t i = 0; i < tasks.size(); ++i) {
    for (uint32_t local = 0; local < grant.seats[i].tasks; ++local) {
      tasks[i].push_back(cyclic ? local * tasks.size() + i : before + local);
    }
    before += grant.seats[i].tasks;
  }
  return tasks;
}

}  // namespace berth::shim
