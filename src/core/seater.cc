#include "core/seater.h"

#include <algorithm>
#include <limits>

namespace berth::core {
namespace {

// Bounds the options that are looked at in second tries and in the exhaustive search.
constexpr int64_t kMostRetryWork = 400'000;
constexpr int kMostRotations = 3;
// Each kind of preference is scaled to this, over the nodes that a replica could take.
constexpr int64_t kFullDislike = 100;

// Its sum over some seats stands for their set.
uint64_t Fingerprint(int role, const Offer& offer) {
  // Boost adds a value to the seed before it mixes them, so a small seed would collide.
  size_t hash = 0;
  boost::hash_combine(hash, offer.node);
  boost::hash_combine(hash, role);
  boost::hash_combine(hash, offer.product);
  return hash;
}

}  // namespace

Seater::Seater(const Cluster& cluster, Topology& topology, const GangSearch& search)
    : cluster_(cluster),
      search_(search),
      form_(search.form),
      company_(cluster, topology, form_, search.rooms.attendance()),
      levels_(topology.Levels()),
      keys_(form_.parts.size()),
      options_(form_.parts.size()),
      counts_(form_.parts.size()) {
  for (int role = 0; role < std::ssize(form_.parts); ++role) {
    std::vector<const Level*> shared = company_.Confinement(role);
    shared.resize(2);
    fences_.push_back({{topology.Find(form_.roles[role].topology.required), shared[0], shared[1]},
                       true,
                       IslandsOf(cluster)});
  }
}

std::optional<Slots> Seater::SeatGreedily(std::span<const Offers> offers, std::vector<int> order) {
  for (const int role : order) Load(role, offers[role]);
  int rotations = 0;
  for (bool retry = false; !retry || retry_work_ < kMostRetryWork; retry = true) {
    work_ = 0;
    while (std::ranges::any_of(order, [&](int role) { return SeatBest(role); })) {
    }
    if (retry) retry_work_ += work_;
    if (seats_.empty()) break;
    const auto stuck = std::ranges::find_if(order, [&](int role) { return missing(role) > 0; });
    const Slot first = seats_[0];
    if (auto slots = Finish()) return slots;
    if (stuck != order.begin() && rotations++ < kMostRotations) {
      std::rotate(order.begin(), stuck, stuck + 1);
    } else if (!DropDomain(first.role, {first.node, first.product})) {
      break;
    }
  }
  return std::nullopt;
}

std::optional<Slots> Seater::SeatExhaustively(std::span<const Offers> offers,
                                              std::span<const int> order) {
  for (const int role : order) Load(role, offers[role]);
  dead_ends_.clear();
  work_ = 0;
  Search(order, 0);
  retry_work_ += work_;
  return Finish();
}

int Seater::SeatMost(int role, const Offers& offers) {
  const Grouping grouping(offers, fences_[role]);
  int best = 0;
  for (int group = 1; group < grouping.size(); ++group) {
    if (grouping.total(group) > grouping.total(best)) best = group;
  }
  if (grouping.size() == 0) return 0;
  for (const Offer& offer : grouping.Members(best)) options_[role].push_back({offer});
  while (SeatBest(role)) {
  }
  return counts_[role];
}

bool Seater::HasRoom(int role, const Offer& offer) const {
  const auto used = used_.find(offer.node);
  return used == used_.end() || used->second.Fits(needs(role), offer.product);
}

// Keeps the offers in domains that could hold the whole role.
void Seater::Load(int role, const Offers& offers) {
  options_[role].clear();
  const Grouping grouping(offers, fences_[role]);
  for (int group = 0; group < grouping.size(); ++group) {
    if (grouping.total(group) < form_.parts[role].count) continue;
    for (const Offer& offer : grouping.Members(group)) {
      Shape& shape = *form_.parts[role].shape;
      options_[role].push_back(
          {offer, search_.taste ? search_.taste(shape, offer.node, offer.product) : 0});
    }
  }
}

// False if that leaves the role nothing.
bool Seater::DropDomain(int role, const Offer& offer) {
  const Fence& fence = fences_[role];
  std::erase_if(options_[role], [&](const Option& option) {
    return fence.KeyOf(option.offer) == fence.KeyOf(offer);
  });
  return !options_[role].empty();
}

std::vector<Seater::Candidate> Seater::Candidates(int role) {
  std::vector<Candidate> candidates;
  if (missing(role) == 0) return candidates;
  work_ += std::ssize(options_[role]);
  const bool spread = form_.setting->packing == Packing::kSpread;
  for (const Option& option : options_[role]) {
    const Offer& offer = option.offer;
    if ((counts_[role] > 0 && fences_[role].KeyOf(offer) != keys_[role]) || !HasRoom(role, offer) ||
        company_.Check(role, offer.node)) {
      continue;
    }
    const int distance = spread ? company_.SeatedOn(offer.node) : Distance(offer.node);
    const int room = spread ? 0 : std::min(offer.capacity, missing(role));
    candidates.push_back({{offer.precedence, 0, distance, -room, option.taste}, &option});
  }
  if (form_.ties->soft) AddDislike(role, candidates);
  return candidates;
}

// The narrowest level of which it shares a domain with the last seat.
int Seater::Distance(NodeId node) const {
  if (seats_.empty()) return 0;
  const auto shared = std::ranges::find_if(levels_, [&](const Level* level) {
    const int domain = level->DomainOf(node);
    return domain != kNoDomain && domain == level->DomainOf(seats_.back().node);
  });
  return static_cast<int>(shared - levels_.begin());
}

void Seater::AddDislike(int role, std::vector<Candidate>& candidates) {
  if (candidates.empty()) return;
  std::vector<Liking> likings;
  likings.reserve(candidates.size());
  for (const Candidate& each : candidates) {
    likings.push_back(company_.Like(role, each.option->offer.node));
  }
  for (size_t kind = 0; kind < likings[0].size(); ++kind) {
    const auto [worst, best] =
        std::ranges::minmax(likings, {}, [&](const Liking& liking) { return liking[kind]; });
    const int64_t range = best[kind] - worst[kind];
    for (size_t i = 0; range > 0 && i < candidates.size(); ++i) {
      const int64_t short_by = best[kind] - likings[i][kind];
      std::get<1>(candidates[i].rank) += ((short_by * kFullDislike) + range - 1) / range;
    }
  }
}

bool Seater::SeatBest(int role) {
  const std::vector<Candidate> candidates = Candidates(role);
  if (!candidates.empty()) Seat(role, std::ranges::min(candidates).option->offer);
  return !candidates.empty();
}

// What can follow depends only on the set of seats taken, so each set is tried once.
bool Seater::Search(std::span<const int> order, uint64_t state) {
  if (std::ssize(seats_) == form_.replicas) return true;
  if (!dead_ends_.try_emplace(state).second) return false;
  for (const int role : order) {
    std::vector<Candidate> candidates = Candidates(role);
    std::ranges::sort(candidates);
    for (const Candidate& candidate : candidates) {
      if (retry_work_ + ++work_ > kMostRetryWork) return false;
      Seat(role, candidate.option->offer);
      if (Search(order, state + Fingerprint(role, candidate.option->offer))) return true;
      Unseat();
    }
  }
  return false;
}

void Seater::Seat(int role, const Offer& offer) {
  if (!used_.contains(offer.node)) used_.emplace(offer.node, search_.rooms.At(offer.node));
  Room& room = used_.at(offer.node);
  seats_.push_back({.needs = &needs(role),
                    .node = offer.node,
                    .product = offer.product,
                    .devices = room.Pick(needs(role), offer.product, cluster_.room(offer.node)),
                    .role = role,
                    .turn = static_cast<uint32_t>(seats_.size())});
  room.Take(needs(role), seats_.back().devices);
  if (counts_[role]++ == 0) keys_[role] = *fences_[role].KeyOf(offer);
  company_.Seat(role, offer.node);
}

void Seater::Unseat() {
  const Slot& seat = seats_.back();
  used_.at(seat.node).Give(*seat.needs, seat.devices);
  --counts_[seat.role];
  company_.Unseat();
  seats_.pop_back();
}

std::optional<Slots> Seater::Finish() {
  std::optional<Slots> slots;
  if (std::ssize(seats_) == form_.replicas) {
    std::vector<Slot> by_role = seats_;
    std::ranges::sort(by_role, {},
                      [](const Slot& slot) { return std::pair(slot.role, slot.turn); });
    slots.emplace(by_role.begin(), by_role.end());
  }
  while (!seats_.empty()) Unseat();
  return slots;
}

}  // namespace berth::core
