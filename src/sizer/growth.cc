#include "sizer/growth.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/saved_reservation.h"

namespace berth::sizer {
namespace {

using core::JobId;

// Jobs that are alike but for age and length are of one kind.
constexpr size_t kMostKinds = 4096;
// A larger sample is taken only if the smaller one left room for more.
constexpr std::array<size_t, 3> kSampleSizes = {256, 4096, 65536};
constexpr int kMostRounds = 8;

// One run of the coming passes, with one sample of the waiting jobs.
class Rehearsal {
 public:
  Rehearsal(core::Scheduler& scheduler, const Situation& situation,
            const std::vector<core::Request>& sample)
      : situation_(situation), sketch_(scheduler.Sketch(situation.now)) {
    for (const core::Node& node : situation.expected) sketch_.PutNode(node);
    for (const core::Request& request : sample) {
      sketch_.Enqueue(request);
      waiting_[request.id] = &request;
    }
  }

  Growth Run() {
    AddProspects(0);
    Pass();
    if (!waiting_.empty() && std::ranges::any_of(situation_.supplies, &Supply::headroom)) Grow();
    NoteWanted();
    CountOrders();
    return std::move(growth_);
  }

  size_t started() const { return starts_.size(); }

 private:
  void Grow() {
    DropThoseDueSoon();
    int64_t replicas = 0;
    for (const auto& [id, request] : waiting_) {
      if (!sketch_.CouldHold(*request)) oversized_.insert(id);
      for (const core::Role& role : request->roles) replicas += role.count;
    }
    AddProspects(replicas);
    Pass();
    for (int round = 0; round < kMostRounds && DropIdleReservers(); ++round) Pass();
  }

  // No more are put than could be used. The rest count for guarantees, as in the real scheduler.
  void AddProspects(int64_t most) {
    std::vector<core::NodesToCome> rest;
    for (const Supply& supply : situation_.supplies) {
      const int count = static_cast<int>(std::min<int64_t>(supply.headroom, most));
      core::Node node = supply.prospect;
      for (int i = 0; i < count; ++i) {
        // No real node has a space in its name.
        node.name = fmt::format("{} {}", supply.pool, i);
        sketch_.PutNode(node);
        prospects_[node.name] = &supply;
      }
      rest.push_back({supply.prospect, supply.headroom - count});
    }
    sketch_.SetNodesToCome(rest);
  }

  void Pass() {
    for (int round = 0; round < kMostRounds; ++round) {
      const core::Plan plan = sketch_.Pass(situation_.now);
      for (const core::Start& start : plan.starts) {
        waiting_.erase(start.job);
        for (const core::Placement& replica : start.replicas) {
          starts_[start.job].insert(replica.node);
        }
      }
      for (const core::Eviction& eviction : plan.evictions) {
        sketch_.Finish(eviction.victim, core::RunEnd::kCutShort, situation_.now);
        starts_.erase(eviction.victim);
      }
      if (plan.evictions.empty()) return;
    }
  }

  std::vector<const core::Request*> Reservers() {
    std::vector<const core::Request*> requests;
    for (const core::SavedReservation& each : sketch_.ExportReservations()) {
      if (waiting_.contains(each.job)) requests.push_back(waiting_.at(each.job));
    }
    return requests;
  }

  // The least time in which a new machine could be up.
  Duration LeadTime() const {
    Duration lead_time = Duration::max();
    for (const Supply& supply : situation_.supplies) {
      if (supply.headroom > 0) lead_time = std::min(lead_time, supply.lead_time);
    }
    return lead_time;
  }

  // These are promised a start before any new machine could be up.
  void DropThoseDueSoon() {
    std::vector<JobId> due;
    for (const core::Request* request : Reservers()) {
      const auto explanation = sketch_.Explain(request->id, situation_.now, core::Detail::kBrief);
      if (explanation && explanation->starts_by &&
          *explanation->starts_by <= situation_.now + LeadTime()) {
        due.push_back(request->id);
      }
    }
    if (!due.empty()) NoteWanted();
    for (const JobId id : due) Drop(id);
  }

  // When a gang that needs both new machines and busy ones gets the new ones. Before the others are
  // free they stand idle, but without them it reserves nothing, and later jobs can keep it out.
  Time TimeToGrowFor(const core::Request& gang) {
    const Time aged = gang.submitted + situation_.ageing;
    const auto explanation = sketch_.Explain(gang.id, situation_.now, core::Detail::kBrief);
    if (!explanation || !explanation->starts_by) return aged;
    const Time just_in_time = *explanation->starts_by - LeadTime();
    const bool is_overtaken =
        std::ranges::any_of(explanation->waits_for, [&gang](JobId id) { return id > gang.id; });
    // From half way on, they idle for less time than it has waited already.
    const Time half_way = gang.submitted + (just_in_time - gang.submitted) / 2;
    return std::min(aged, is_overtaken ? half_way : just_in_time);
  }

  // Until that time such a gang must not hold up others here, as it does not in the real scheduler.
  bool DropIdleReservers() {
    std::vector<JobId> dropped;
    for (const core::Request* reserver : Reservers()) {
      if (!oversized_.contains(reserver->id)) continue;
      const Time due = TimeToGrowFor(*reserver);
      if (due <= situation_.now) {
        grows_to_reserve_ = true;
        continue;
      }
      growth_.next = std::min(growth_.next, due);
      for (const auto& [id, request] : waiting_) {
        if (request->roles == reserver->roles && !HasAged(*request)) dropped.push_back(id);
      }
    }
    for (const JobId id : dropped) Drop(id);
    return !dropped.empty();
  }

  bool HasAged(const core::Request& request) const {
    return situation_.now - request.submitted >= situation_.ageing;
  }

  void Drop(JobId id) {
    sketch_.Remove(id);
    waiting_.erase(id);
  }

  bool IsAbsent(const std::string& node) const {
    return situation_.absent.contains(node) || prospects_.contains(node);
  }

  void NoteWanted() {
    std::set<std::string> used;
    for (const auto& [id, nodes] : starts_) {
      used.insert(nodes.begin(), nodes.end());
      if (nodes.size() > 1 &&
          std::ranges::any_of(nodes, [this](const auto& node) { return IsAbsent(node); })) {
        growth_.gathering.insert(nodes.begin(), nodes.end());
      }
    }
    for (const std::string& node : used) {
      if (!prospects_.contains(node)) growth_.wanted[node] = *sketch_.FindNode(node);
    }
    for (const Supply& supply : situation_.supplies) {
      for (const std::string& node : supply.spare) {
        std::optional<core::NodeView> view = sketch_.FindNode(node);
        if (view && view->reserved) growth_.wanted[node] = *std::move(view);
      }
    }
  }

  void CountOrders() {
    std::set<std::string> counted;
    for (const auto& [id, nodes] : starts_) {
      std::map<const Supply*, int> added;
      for (const std::string& node : nodes) {
        const auto prospect = prospects_.find(node);
        if (prospect != prospects_.end() && counted.insert(node).second) ++added[prospect->second];
      }
      for (const auto& [supply, count] : added) {
        growth_.orders[supply->pool] += count - TakeSpares(*supply, count - 1);
      }
    }
    if (!grows_to_reserve_) return;
    for (const auto& [node, supply] : prospects_) {
      if (!counted.contains(node) && sketch_.FindNode(node)->reserved) {
        ++growth_.orders[supply->pool];
      }
    }
  }

  // The core does not know that new machines cost more than empty ones.
  int TakeSpares(const Supply& supply, int most) {
    int taken = 0;
    for (const std::string& node : supply.spare) {
      if (taken == most) break;
      if (growth_.wanted.try_emplace(node, *sketch_.FindNode(node)).second) ++taken;
    }
    return taken;
  }

  const Situation& situation_;
  core::Scheduler sketch_;
  std::map<JobId, const core::Request*> waiting_;
  std::map<JobId, std::set<std::string>> starts_;
  std::map<std::string, const Supply*> prospects_;
  // Jobs that the present and expected nodes could not hold even if they were empty.
  std::set<JobId> oversized_;
  bool grows_to_reserve_ = false;
  Growth growth_;
};

}  // namespace

Growth PlanGrowth(core::Scheduler& scheduler, const Situation& situation) {
  // Real machines may differ from the prospect, and so serve other jobs.
  std::vector<core::Node> kinds;
  for (const Supply& supply : situation.supplies) {
    if (supply.headroom > 0) kinds.push_back(supply.prospect);
    if (supply.spare.empty()) continue;
    const std::optional<core::NodeView> spare = scheduler.FindNode(supply.spare.front());
    kinds.push_back(spare ? spare->node : supply.prospect);
  }
  const size_t lines = kinds.empty() ? 0 : scheduler.Waiting(kinds, kMostKinds, 1).size();
  Growth growth;
  size_t sampled = 0;
  for (const size_t size : kSampleSizes) {
    if (lines == 0) break;
    const size_t alike = std::max<size_t>(size / lines, 1);
    const std::vector<core::Request> sample = scheduler.Waiting(kinds, lines * alike, alike);
    if (std::exchange(sampled, sample.size()) == sample.size() && alike > 1) break;
    Rehearsal rehearsal(scheduler, situation, sample);
    growth = rehearsal.Run();
    const auto has_more = [&growth](const Supply& supply) {
      const auto ordered = growth.orders.find(supply.pool);
      return supply.headroom > (ordered == growth.orders.end() ? 0 : ordered->second) ||
             std::ranges::any_of(supply.spare,
                                 [&](const auto& node) { return !growth.wanted.contains(node); });
    };
    if (rehearsal.started() < alike || std::ranges::none_of(situation.supplies, has_more)) break;
  }
  return growth;
}

}  // namespace berth::sizer
