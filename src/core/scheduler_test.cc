// Seeded random histories, judged step by step by the scan model.

#include "core/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/saved_reservation.h"
#include "core/testing/dice.h"
#include "core/testing/guarantee_model.h"
#include "core/testing/scan_model.h"

namespace berth::core {
namespace {

// Until it storms, priorities are equal and nodes stay as they are, so only a guarantee may put off
// a promise. A calm world has no guarantees either.
enum class Weather { kCalm, kGuaranteed, kStormy };

struct Promise {
  Time start;
  // It was made within a guarantee, so that nothing outranks it.
  bool firm = false;
  bool outlived_restart = false;
};

struct Coverage {
  int starts = 0;
  int promises_kept = 0;
  int firm_promises_kept = 0;
  int promises_kept_over_restart = 0;
  int guarantees_judged = 0;
  int refusals_confirmed = 0;
  std::map<EvictionCause, int> evictions;
};

class World {
 public:
  World(uint64_t seed, Weather weather, bool pooled, Coverage& coverage)
      : dice_(seed, pooled),
        calm_(weather != Weather::kStormy),
        guaranteed_(weather == Weather::kGuaranteed),
        pooled_(pooled),
        coverage_(coverage) {
    Configure(dice_.DrawPolicy(weather != Weather::kCalm));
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
      if (calm_ && dice_.OneIn(12)) RestartServer();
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
    // A restarted job goes to the front of its queue, whatever was promised there.
    std::erase_if(promises_, [&](const auto& each) {
      return request.restarted && waiting_.at(each.first).queue == request.queue;
    });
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

  // What users and their programs do.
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
    if (dice_.OneIn(3)) {
      Request again = run.request;
      again.restarted = true;
      again.avoided_nodes = {run.replicas[0].node};
      Finish(job, RunEnd::kCutShort);
      Enqueue(again);
    } else if (dice_.OneIn(2)) {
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
        model_.removed_nodes[node.name] = node;
        Both([&](Scheduler& each) { each.RemoveNode(node.name); });
        break;
      case 1:
      case 2:
        node.schedulable = !dice_.OneIn(4);
        node.labels["rack"] = std::to_string(dice_.Below(3));
        if (pooled_) node.island = dice_.Among({"", "far"});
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
    Both([&](Scheduler& each) { each.SetPriority(request.id, request.priority); });
  }

  // Passes until nothing more happens. In a storm some victims take until a later step to stop.
  void Settle() {
    for (int round = 0; round < 30; ++round) {
      NoteRanks();
      const Plan plan = scheduler_.Pass(now_);
      ASSERT_TRUE(plan == twin_.Pass(now_)) << "the same input gave another plan";
      next_pass_ = plan.next_pass.value_or(Time::max());
      ASSERT_GT(next_pass_, now_);

      for (const Start& start : plan.starts) Begin(start);
      for (const Eviction& eviction : plan.evictions) Evict(eviction);
      if (!plan.evictions.empty()) NoteRanks();
      bool quiet = plan.starts.empty() && plan.evictions.empty() &&
                   next_pass_ > now_ + std::chrono::milliseconds(1);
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

  ScanModel Settled() const {
    ScanModel settled = model_;
    for (const JobId job : stopping_) settled.runs.erase(job);
    return settled;
  }

  std::vector<Request> Claimants() {
    std::vector<Request> claimants;
    for (const auto& [job, request] : waiting_) {
      if (scheduler_.Explain(job, now_, Detail::kBrief)->obstacle.cause == Cause::kEvicting) {
        claimants.push_back(request);
      }
    }
    return claimants;
  }

  // A job keeps the rank with which it reserved, for as long as it waits.
  void NoteRanks() {
    if (!guaranteed_) return;
    const ScanModel settled = Settled();
    for (const auto& [job, request] : waiting_) {
      if (!ranked_.contains(job) && MayBeGuaranteed(settled, request)) ranked_.insert(job);
    }
  }

  // Whether no other job waits under the same top-level queue, and so could stand before it there.
  bool WaitsAlone(const Request& request) const {
    return std::ranges::count_if(waiting_, [&](const auto& each) {
             return each.second.queue[0] == request.queue[0];
           }) == 1;
  }

  void Evict(const Eviction& eviction) {
    ASSERT_TRUE(model_.runs.contains(eviction.victim));
    const Request& victim = model_.runs.at(eviction.victim).request;
    EXPECT_TRUE(victim.preemptible);
    EXPECT_TRUE(stopping_.insert(victim.id).second) << "evicted twice";
    const Request& beneficiary = waiting_.at(eviction.beneficiary);
    if (eviction.cause == EvictionCause::kPriority) {
      EXPECT_LT(victim.priority, beneficiary.priority);
    }
    if (eviction.cause != EvictionCause::kReservation) {
      EXPECT_EQ(GuaranteeOver(Settled(), model_.runs.at(victim.id), beneficiary, Claimants()), "")
          << "job " << victim.id << " was evicted for job " << beneficiary.id;
    }
    ++coverage_.evictions[eviction.cause];
  }

  void Begin(const Start& start) {
    const Request request = waiting_.at(start.job);
    waiting_.erase(start.job);
    ASSERT_EQ(model_.Judge(request, start.replicas), "") << "job " << start.job;
    const std::string passed = model_.PassedLimit(request);
    const auto overcommitment = [&] {
      return std::pair(Overcommitment(model_, "gpu"), Overcommitment(model_, "h100"));
    };
    const auto before = overcommitment();
    model_.runs[start.job] = {request, start.replicas, std::vector(start.replicas.size(), false),
                              now_, start.hosts};
    EXPECT_EQ(overcommitment(), before) << "job " << start.job << " took a guarantee for good";
    // A new policy or a move may leave a queue above its limit, but no start may take it there.
    if (passed.empty()) {
      EXPECT_EQ(model_.PassedLimit(request), "") << "job " << start.job;
    }
    const Duration length = request.limit.value_or(std::chrono::hours(8));
    ends_[start.job] = now_ + (dice_.OneIn(2) ? length : length / (2 + dice_.Below(5)));
    if (const auto promise = promises_.extract(start.job)) {
      ++coverage_.promises_kept;
      coverage_.firm_promises_kept += static_cast<int>(promise.mapped().firm);
      coverage_.promises_kept_over_restart += static_cast<int>(promise.mapped().outlived_restart);
    }
    ++coverage_.starts;
  }

  void Question() {
    std::map<JobId, Explanation> answers;
    std::map<std::string, std::set<int64_t>> places;
    for (const auto& [job, request] : waiting_) {
      SCOPED_TRACE(testing::Message()
                   << "job " << job << (request.restarted ? ", restarted," : "") << " in "
                   << request.queue << ", order " << static_cast<int>(model_.policy.order));
      const Explanation& why = answers[job] =
          scheduler_.Explain(job, now_, dice_.Among({Detail::kBrief, Detail::kFull})).value();
      EXPECT_TRUE(why.place >= 1 && why.place <= why.waiting);
      EXPECT_TRUE(places[request.queue].insert(why.place).second) << "two share a place";
      EXPECT_GE(why.estimate.value_or(now_), now_);
      CheckCause(request, why.obstacle.cause);
      if (calm_) CheckPromise(request, why);
    }
    if (guaranteed_) CheckGuarantees(answers);
    std::erase_if(ranked_, [&](JobId job) { return !waiting_.contains(job); });
    scheduler_.Try(dice_.DrawRequest(0, now_), now_);
  }

  void CheckPromise(const Request& request, const Explanation& why) {
    if (const auto old = promises_.find(request.id); old != promises_.end()) {
      const Promise& promise = old->second;
      if (promise.start > now_ && why.starts_by.value_or(Time::max()) <= promise.start) return;
      const bool outranked = !promise.firm && ranked_.size() > ranked_.count(request.id);
      EXPECT_TRUE(outranked) << "a promise was broken, for cause "
                             << static_cast<int>(why.obstacle.cause);
      promises_.erase(old);
    }
    if (why.starts_by) promises_[request.id] = {*why.starts_by, IsFirm(request)};
  }

  bool IsFirm(const Request& request) const {
    return WaitsAlone(request) && IsGuaranteed(model_, request);
  }

  // No job that is within its guarantee waits for room that borrowers hold, unless a quota or
  // another such job stands in its way.
  void CheckGuarantees(const std::map<JobId, Explanation>& answers) {
    const auto typed = [&](Quota Queue::* quota) {
      return std::ranges::any_of(model_.policy.queues, [&](const Queue& queue) {
        return !(queue.*quota).gpu_types.empty();
      });
    };
    for (const auto& [job, request] : waiting_) {
      const auto in_the_way = [&](JobId other) {
        return other != job && answers.contains(other) &&
               (answers.at(other).reserved || model_.policy.order == Order::kFcfs);
      };
      if (request.roles.size() > 1 || !answers.at(job).obstacle.quota.queue.empty() ||
          typed(&Queue::limit) || (typed(&Queue::guarantee) && !request.preemptible) ||
          !WaitsAlone(request) || std::ranges::any_of(ranked_, in_the_way)) {
        continue;
      }
      EXPECT_FALSE(IsOwedRoom(model_, request)) << "job " << job << " did not reclaim";
      coverage_.guarantees_judged += static_cast<int>(MayBeGuaranteed(model_, request));
    }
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

  // A scheduler that has only what a server keeps, and learns of jobs before their nodes.
  Scheduler Recovered(Scheduler& old) const {
    Scheduler recovered;
    EXPECT_TRUE(recovered.Configure(model_.policy));
    recovered.ImportUse(old.ExportUse(now_), now_, now_);
    recovered.ImportReservations(old.ExportReservations());
    for (const auto& [job, run] : model_.runs) {
      std::vector<AdoptedReplica> replicas;
      replicas.reserve(run.replicas.size());
      for (size_t i = 0; i < run.replicas.size(); ++i)
        replicas.push_back({run.replicas[i], run.ended[i]});
      recovered.Adopt(run.request, replicas, run.started, now_, run.hosts);
    }
    for (const auto& [job, request] : waiting_) recovered.Enqueue(request);
    for (const auto& [key, occupant] : model_.occupants) recovered.PutOccupant(occupant);
    for (const auto& [name, node] : model_.nodes) recovered.PutNode(node);
    return recovered;
  }

  void RestartServer() {
    Both([&](Scheduler& each) { each = Recovered(each); });
    for (auto& [job, promise] : promises_) {
      promise.firm &= IsFirm(waiting_.at(job));
      promise.outlived_restart = true;
    }
  }

  void CheckRestart() {
    Scheduler restarted = Recovered(scheduler_);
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
  bool guaranteed_;
  bool pooled_;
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
  std::map<JobId, Promise> promises_;
  // The jobs that may have had the rank of a guarantee since they began to wait, or in this step.
  std::set<JobId> ranked_;
  std::set<JobId> stopping_;
};

Coverage RunWorlds(Weather weather, bool pooled = false) {
  Coverage coverage;
  for (int seed = 0; seed < Seeds(60) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    World(seed, weather, pooled, coverage).Run();
  }
  return coverage;
}

TEST(RandomHistories, KeepEveryPromiseWhileNothingOutranksIt) {
  Coverage coverage = RunWorlds(Weather::kCalm);
  EXPECT_GT(coverage.promises_kept, 100);
  EXPECT_GT(coverage.promises_kept_over_restart, 20);
  EXPECT_GT(coverage.refusals_confirmed, 1000);
  EXPECT_GT(coverage.evictions[EvictionCause::kReservation], 10);
}

TEST(RandomHistories, KeepGuaranteesAndThePromisesThatTheyDoNotOutrank) {
  Coverage coverage = RunWorlds(Weather::kGuaranteed);
  EXPECT_GT(coverage.promises_kept, 100);
  EXPECT_GT(coverage.firm_promises_kept, 5);
  EXPECT_GT(coverage.promises_kept_over_restart, 20);
  EXPECT_GT(coverage.guarantees_judged, 50);
  EXPECT_GT(coverage.evictions[EvictionCause::kReclaim], 10);
}

TEST(RandomHistories, KeepTheRulesWhileNodesPoliciesAndPrioritiesChange) {
  Coverage coverage = RunWorlds(Weather::kStormy);
  EXPECT_GT(coverage.starts, 1000);
  EXPECT_GT(coverage.evictions[EvictionCause::kPriority], 10);
  EXPECT_GT(coverage.evictions[EvictionCause::kReclaim], 10);
}

TEST(RandomHistories, KeepPromisesAndRulesAcrossPools) {
  EXPECT_GT(RunWorlds(Weather::kCalm, /*pooled=*/true).promises_kept, 100);
  EXPECT_GT(RunWorlds(Weather::kStormy, /*pooled=*/true).evictions[EvictionCause::kPriority], 10);
}

TEST(RandomHistories, KeepPromisesOverARestartBesideLapsesAndRestartedJobs) {
  Coverage coverage;
  World(146, Weather::kCalm, /*pooled=*/false, coverage).Run();
  World(35, Weather::kCalm, /*pooled=*/true, coverage).Run();
  EXPECT_GT(coverage.promises_kept_over_restart, 0);
}

TEST(RandomHistories, KeepAPromiseWhoseRolesShareATypesQuotaInTheirOwnWay) {
  Coverage coverage;
  World(896, Weather::kCalm, /*pooled=*/false, coverage).Run();
  World(523, Weather::kCalm, /*pooled=*/true, coverage).Run();
  EXPECT_GT(coverage.promises_kept, 0);
}

TEST(RandomHistories, ExplainARestartedJobThatFitsOnlyAsAGuest) {
  Coverage coverage;
  World(1525, Weather::kCalm, /*pooled=*/false, coverage).Run();
  EXPECT_GT(coverage.promises_kept, 0);
}

TEST(RandomHistories, StartAJobWhoseQuotaAnotherReservationGaveUpInTheSamePass) {
  Coverage coverage;
  World(188, Weather::kStormy, /*pooled=*/true, coverage).Run();
  EXPECT_GT(coverage.starts, 0);
}

}  // namespace
}  // namespace berth::core
