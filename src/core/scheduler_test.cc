// Seeded random histories, judged step by step by the scan model.

#include "core/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/testing/dice.h"
#include "core/testing/scan_model.h"

namespace berth::core {
namespace {

// In a calm world nothing outranks a reservation and nodes stay as they are, so promises must hold.
enum class Weather { kCalm, kStormy };

struct Coverage {
  int starts = 0;
  int promises_kept = 0;
  int refusals_confirmed = 0;
  std::map<EvictionCause, int> evictions;
};

class World {
 public:
  World(uint64_t seed, Weather weather, Coverage& coverage)
      : dice_(seed), calm_(weather == Weather::kCalm), coverage_(coverage) {
    Configure(dice_.DrawPolicy(!calm_));
    for (int64_t i = 3 + dice_.Below(4); i > 0; --i) {
      const Node node = dice_.DrawNode("n" + std::to_string(i));
      all_nodes_[node.name] = node;
      PutNode(node);
    }
  }

  void Run() {
    for (int step = 0; step < 120 && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "step " << step);
      AdvanceTime();
      for (int64_t i = dice_.Below(3); i > 0 && waiting_.size() < 12; --i) Submit();
      if (dice_.OneIn(4)) Meddle();
      if (!calm_ && dice_.OneIn(4)) Storm();
      Settle();
      Question();
    }
    CheckRestart();
  }

 private:
  // The twin is asked no questions, and must still plan the same.
  template <typename Change>
  void Both(Change change) {
    change(scheduler_);
    change(twin_);
  }

  void Configure(const Policy& policy) {
    model_.policy = policy;
    Both([&](Scheduler& each) { ASSERT_TRUE(each.Configure(policy)); });
  }

  void PutNode(const Node& node) {
    model_.nodes[node.name] = node;
    Both([&](Scheduler& each) { each.PutNode(node); });
  }

  void Enqueue(const Request& request) {
    waiting_[request.id] = request;
    Both([&](Scheduler& each) { each.Enqueue(request); });
  }

  void Submit() {
    Request request = dice_.DrawRequest(++last_id_, now_);
    if (!calm_) request.priority = dice_.Among({0, 0, 0, 5, 9});
    const auto obstacle = scheduler_.CheckFeasible(request);
    const bool by_quota = obstacle && !obstacle->quota.queue.empty();
    if (!HasFloatingGpus()) {
      EXPECT_EQ(!obstacle || by_quota, model_.Fits(request, true)) << "job " << request.id;
    }
    if (!obstacle || dice_.OneIn(6)) Enqueue(request);
  }

  void Finish(JobId job, RunEnd end) {
    Both([&](Scheduler& each) { each.Finish(job, end, now_); });
    model_.runs.erase(job);
    ends_.erase(job);
    stopping_.erase(job);
  }

  void AdvanceTime() {
    Time next = std::min(now_ + std::chrono::minutes(1 + dice_.Below(40)), next_pass_);
    for (const auto& [job, end] : ends_) next = std::min(next, end);
    now_ = next;
    for (const auto& [job, end] : std::map(ends_)) {
      if (end <= now_) Finish(job, RunEnd::kNatural);
    }
  }

  // What users do.
  void Meddle() {
    if (!waiting_.empty() && dice_.OneIn(3)) {
      const JobId job = dice_.EntryOf(waiting_).first;
      Both([&](Scheduler& each) { each.Remove(job); });
      waiting_.erase(job);
      promises_.erase(job);
    }
    if (model_.runs.empty()) return;
    ScanModel::Run& run = dice_.EntryOf(model_.runs).second;
    const JobId job = run.request.id;
    if (dice_.OneIn(2)) {
      const int replica = static_cast<int>(dice_.Below(std::ssize(run.ended)));
      Both([&](Scheduler& each) { each.Release(job, replica, now_); });
      run.ended[replica] = true;
    } else if (run.request.limit && !stopping_.contains(job)) {
      const Duration more = std::chrono::minutes(dice_.Below(120));
      const auto refusal = scheduler_.SetLimit(job, *run.request.limit + more, now_);
      EXPECT_EQ(twin_.SetLimit(job, *run.request.limit + more, now_), refusal);
      if (refusal) return;
      *run.request.limit += more;
      ends_[job] += more;
    }
  }

  // What operators, other schedulers and failures do.
  void Storm() {
    Node& node = dice_.EntryOf(all_nodes_).second;
    const std::string key = "pod" + std::to_string(dice_.Below(4));
    switch (dice_.Below(7)) {
      case 0:
        model_.nodes.erase(node.name);
        Both([&](Scheduler& each) { each.RemoveNode(node.name); });
        break;
      case 1:
      case 2:
        node.schedulable = !dice_.OneIn(4);
        node.labels["rack"] = std::to_string(dice_.Below(3));
        PutNode(node);
        break;
      case 3:
        model_.occupants[key] = {key,
                                 node.name,
                                 {{"cpu", dice_.Below(12) * 1000}},
                                 dice_.Among({0, 0, 1}),
                                 dice_.OneIn(3)};
        Both([&](Scheduler& each) { each.PutOccupant(model_.occupants[key]); });
        break;
      case 4:
        model_.occupants.erase(key);
        Both([&](Scheduler& each) { each.RemoveOccupant(key); });
        break;
      case 5: Configure(dice_.DrawPolicy(true)); break;
      default: Reprioritise();
    }
  }

  void Reprioritise() {
    if (waiting_.empty() || model_.runs.empty()) return;
    Request& request =
        dice_.OneIn(2) ? dice_.EntryOf(waiting_).second : dice_.EntryOf(model_.runs).second.request;
    request.priority = dice_.Among({0, 5, 9});
    request.queue = dice_.Among({"a", "b1", "c"});
    Both([&](Scheduler& each) {
      each.SetPriority(request.id, request.priority);
      each.SetQueue(request.id, request.queue, now_);
    });
  }

  // Passes until nothing more happens. In a storm some victims take until a later step to stop.
  void Settle() {
    for (int round = 0; round < 30; ++round) {
      const Plan plan = scheduler_.Pass(now_);
      ASSERT_TRUE(plan == twin_.Pass(now_)) << "the same input gave another plan";
      next_pass_ = plan.next_pass.value_or(Time::max());
      ASSERT_GT(next_pass_, now_);

      for (const Eviction& eviction : plan.evictions) Evict(eviction);
      for (const Start& start : plan.starts) Begin(start);
      bool quiet = plan.starts.empty() && plan.evictions.empty();
      for (const JobId victim : std::set(stopping_)) {
        if (!calm_ && dice_.OneIn(3)) continue;
        const Request request = model_.runs.at(victim).request;
        Finish(victim, RunEnd::kCutShort);
        Enqueue(request);
        quiet = false;
      }
      if (quiet) return;
    }
    FAIL() << "evictions do not stop";
  }

  void Evict(const Eviction& eviction) {
    ASSERT_TRUE(model_.runs.contains(eviction.victim));
    const Request& victim = model_.runs.at(eviction.victim).request;
    EXPECT_TRUE(victim.preemptible);
    EXPECT_TRUE(stopping_.insert(victim.id).second) << "evicted twice";
    if (eviction.cause == EvictionCause::kPriority) {
      EXPECT_LT(victim.priority, waiting_.at(eviction.beneficiary).priority);
    }
    ++coverage_.evictions[eviction.cause];
  }

  void Begin(const Start& start) {
    const Request request = waiting_.at(start.job);
    waiting_.erase(start.job);
    ASSERT_EQ(model_.Judge(request, start.replicas), "") << "job " << start.job;
    const std::string passed = model_.PassedLimit(request);
    model_.runs[start.job] = {request, start.replicas, std::vector(start.replicas.size(), false)};
    // A new policy or a move may leave a queue above its limit, but no start may take it there.
    if (passed.empty()) {
      EXPECT_EQ(model_.PassedLimit(request), "") << "job " << start.job;
    }
    const Duration length = request.limit.value_or(std::chrono::hours(8));
    ends_[start.job] = now_ + (dice_.OneIn(2) ? length : length / (2 + dice_.Below(5)));
    coverage_.promises_kept += static_cast<int>(promises_.erase(start.job));
    ++coverage_.starts;
  }

  void Question() {
    for (const auto& [job, promise] : promises_) {
      EXPECT_GT(promise, now_) << "job " << job
                               << " was promised a start by now, but waits for cause "
                               << static_cast<int>(scheduler_.Explain(job, now_)->obstacle.cause);
    }
    std::map<std::string, std::set<int64_t>> places;
    for (const auto& [job, request] : waiting_) {
      SCOPED_TRACE(testing::Message() << "job " << job);
      const Explanation why =
          scheduler_.Explain(job, now_, dice_.Among({Detail::kBrief, Detail::kFull})).value();
      EXPECT_TRUE(why.place >= 1 && why.place <= why.waiting);
      EXPECT_TRUE(places[request.queue].insert(why.place).second) << "two share a place";
      EXPECT_GE(why.estimate.value_or(now_), now_);
      CheckCause(request, why.obstacle.cause);
      if (calm_ && why.starts_by) {
        Time& promise = promises_.try_emplace(job, *why.starts_by).first->second;
        EXPECT_LE(*why.starts_by, std::max(promise, now_)) << "a promise was put off";
      }
    }
    scheduler_.Try(dice_.DrawRequest(0, now_), now_);
  }

  void CheckCause(const Request& request, Cause cause) {
    EXPECT_NE(cause, Cause::kNone) << "it waits although it could start";
    if (HasFloatingGpus()) return;
    if (cause == Cause::kResources || cause == Cause::kFragmentation || cause == Cause::kTopology) {
      EXPECT_FALSE(model_.Fits(request, false));
      ++coverage_.refusals_confirmed;
    } else if (cause == Cause::kReserved || cause == Cause::kBehind) {
      EXPECT_TRUE(model_.Fits(request, false));
    }
  }

  // The model may give an occupant any device, while the scheduler has picked one.
  bool HasFloatingGpus() const {
    return std::ranges::any_of(model_.occupants,
                               [](const auto& each) { return each.second.gpus > 0; });
  }

  // A scheduler that learns of jobs before their nodes sees the same room as one that placed them.
  void CheckRestart() {
    Scheduler restarted;
    for (const auto& [job, run] : model_.runs) {
      std::vector<AdoptedReplica> replicas;
      replicas.reserve(run.replicas.size());
      for (size_t i = 0; i < run.replicas.size(); ++i)
        replicas.push_back({run.replicas[i], run.ended[i]});
      restarted.Adopt(run.request, replicas, now_, now_);
    }
    for (const auto& [key, occupant] : model_.occupants) restarted.PutOccupant(occupant);
    for (const auto& [name, node] : model_.nodes) restarted.PutNode(node);
    const std::vector<NodeView> before = scheduler_.Nodes();
    const std::vector<NodeView> after = restarted.Nodes();
    ASSERT_EQ(before.size(), after.size());
    for (size_t i = 0; i < before.size(); ++i) {
      EXPECT_TRUE(before[i].free == after[i].free && before[i].jobs == after[i].jobs);
      EXPECT_TRUE(HasFloatingGpus() || before[i].device_use == after[i].device_use);
    }
  }

  Dice dice_;
  bool calm_;
  Coverage& coverage_;
  Scheduler scheduler_;
  Scheduler twin_;
  ScanModel model_;
  Time now_{std::chrono::hours(1000)};
  Time next_pass_ = Time::max();
  JobId last_id_ = 0;
  std::map<std::string, Node> all_nodes_;
  std::map<JobId, Request> waiting_;
  std::map<JobId, Time> ends_;
  std::map<JobId, Time> promises_;
  std::set<JobId> stopping_;
};

Coverage RunWorlds(Weather weather) {
  Coverage coverage;
  for (int seed = 0; seed < Seeds(60) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    World(seed, weather, coverage).Run();
  }
  return coverage;
}

TEST(RandomHistories, KeepEveryPromiseWhileNothingOutranksIt) {
  Coverage coverage = RunWorlds(Weather::kCalm);
  EXPECT_GT(coverage.promises_kept, 100);
  EXPECT_GT(coverage.refusals_confirmed, 1000);
  EXPECT_GT(coverage.evictions[EvictionCause::kReservation], 10);
}

TEST(RandomHistories, KeepTheRulesWhileNodesPoliciesAndPrioritiesChange) {
  Coverage coverage = RunWorlds(Weather::kStormy);
  EXPECT_GT(coverage.starts, 1000);
  EXPECT_GT(coverage.evictions[EvictionCause::kPriority], 10);
  EXPECT_GT(coverage.evictions[EvictionCause::kReclaim], 10);
}

}  // namespace
}  // namespace berth::core
