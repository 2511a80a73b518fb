#include "core/rules.h"

#include <set>

#include "core/testing/dice.h"
#include "core/testing/rule_model.h"
#include "core/testing/scene.h"

namespace berth::core {
namespace {

using Label = Requirement::Operator;

constexpr auto kTogether = Relation::Kind::kTogether;
constexpr auto kApart = Relation::Kind::kApart;
constexpr auto kSkew = Relation::Kind::kSpread;

Relation ByZone(Relation::Kind kind, const std::string& mark = "m", int32_t weight = 0) {
  return {.kind = kind, .mark = mark, .topology_key = "zone", .weight = weight, .source = "rule"};
}

Relation ByNode(Relation::Kind kind, int32_t weight = 0) {
  Relation relation = ByZone(kind, "m", weight);
  relation.scope = Relation::Scope::kNode;
  return relation;
}

Role Ruled(Role role, Rules rules) {
  role.rules = std::move(rules);
  return role;
}

Rules OnlyOn(const NodeTerm& term) { return {.constraints = {{"affinity", {term}, true}}}; }

const Rules kMarked{.marks = {"m"}};
const Rules kPort{.relations = {ByNode(kApart)}, .marks = {"m"}};

class PodRules : public Scene {
 protected:
  // The nodes a and b are in the east, c is in the west, and d is in no zone.
  void PutZones() {
    scheduler.PutNode(GpuNode("a", 8, {{"zone", "east"}, {"size", "9"}}));
    scheduler.PutNode(GpuNode("b", 8, {{"zone", "east"}, {"size", "80"}}));
    scheduler.PutNode(GpuNode("c", 8, {{"zone", "west"}}));
    scheduler.PutNode(GpuNode("d"));
  }

  void Occupy(const std::string& node) {
    scheduler.PutOccupant({.key = node, .node = node, .marks = {"m"}});
  }

  // The nodes on which it could start.
  std::string Allowed(Rules rules) {
    std::string allowed;
    rules.constraints.emplace_back();
    for (const std::string node : {"a", "b", "c", "d"}) {
      rules.constraints.back().any_of = {{{.values = {node}}}};
      const DryRun run = scheduler.Try({.queue = "main", .roles = {Ruled(Gpus(1), rules)}}, now);
      if (!run.replicas.empty()) allowed += node;
    }
    return allowed;
  }
};

TEST_F(PodRules, WhereOneReplicaMayGo) {
  Relation three_domains = ByZone(kSkew);
  three_domains.min_domains = 3;
  Relation everywhere = ByZone(kApart);
  everywhere.scope = Relation::Scope::kCluster;
  Relation all_zones = ByZone(kSkew);
  all_zones.ignores_affinity = true;
  const auto east = OnlyOn({{"zone", Label::kIn, {"east"}}}).constraints;
  const struct {
    const char* name;
    std::string carriers;
    Rules rules;
    const char* allowed;
  } cases[] = {
      {"not in passes without the label", "", OnlyOn({{"zone", Label::kNotIn, {"east"}}}), "cd"},
      {"greater compares numbers", "", OnlyOn({{"size", Label::kGreater, {"40"}}}), "b"},
      {"all of a term", "", OnlyOn({{"zone", Label::kExists}, {"size", Label::kDoesNotExist}}),
       "c"},
      {"an empty term", "", OnlyOn({}), ""},
      {"together", "a", {.relations = {ByZone(kTogether)}}, "ab"},
      {"together with nobody", "", {.relations = {ByZone(kTogether)}}, ""},
      {"the first of its kind", "d", {.relations = {ByZone(kTogether)}, .marks = {"m"}}, "abc"},
      {"the second of its kind", "c", {.relations = {ByZone(kTogether)}, .marks = {"m"}}, "c"},
      {"apart by zone", "ad", {.relations = {ByZone(kApart)}}, "cd"},
      {"apart by node", "a", kPort, "bcd"},
      {"apart in the cluster", "d", {.relations = {everywhere}}, ""},
      {"spread", "a", {.relations = {ByZone(kSkew)}, .marks = {"m"}}, "c"},
      {"spread of others", "a", {.relations = {ByZone(kSkew)}}, "abc"},
      {"too few domains", "ac", {.relations = {three_domains}, .marks = {"m"}}, ""},
      {"spread within its affinity", "a", {east, {}, {ByZone(kSkew)}, {"m"}}, "ab"},
      {"spread beyond its affinity", "a", {east, {}, {all_zones}, {"m"}}, ""},
      {"a preference bars nothing", "a", {.relations = {ByZone(kApart, "m", 1)}}, "abcd"},
  };
  for (const auto& each : cases) {
    scheduler = {};
    PutZones();
    for (const char node : each.carriers) Occupy({node});
    EXPECT_EQ(Allowed(each.rules), each.allowed) << each.name;
  }
}

TEST_F(PodRules, PreferencesChooseAmongNodes) {
  PutZones();
  Occupy("b");
  const auto node_for = [&](const Rules& rules) {
    return scheduler.Try({.roles = {Ruled(Gpus(1), rules)}}, now).replicas.at(0).node;
  };
  EXPECT_EQ(node_for({.preferences = {{1, {{"size", Label::kExists}}}, {2, {{.values = {"d"}}}}}}),
            "d");
  EXPECT_EQ(node_for({.relations = {ByNode(kTogether, 1)}}), "b");
  EXPECT_EQ(node_for({.relations = {ByZone(kSkew, "m", 1)}}), "c");
  const JobId gang = Launch(Ruled(Gpus(1, 3), {.relations = {ByNode(kApart, 1)}, .marks = {"m"}}));
  EXPECT_THAT(NodesOf(gang), UnorderedElementsAre("a", "c", "d"));
}

TEST_F(PodRules, DeterringAndCordonedNodesAreALastResort) {
  Node node = GpuNode("deterring");
  node.taints = {{.key = "old", .effect = TaintEffect::kPreferNoSchedule}};
  scheduler.PutNode(node);
  node = GpuNode("cordoned");
  node.schedulable = false;
  scheduler.PutNode(node);
  PutNodes("a");
  const Role tolerant = Ruled(Gpus(4), {.ignores_cordon = true});
  EXPECT_THAT(NodesOf(Launch(Gpus(4))), ElementsAre("a"));
  EXPECT_THAT(NodesOf(Launch(tolerant)), ElementsAre("a"));
  EXPECT_THAT(NodesOf(Launch(Gpus(8))), ElementsAre("deterring"));
  Submit(Gpus(4));
  EXPECT_THAT(NodesOf(Launch(tolerant)), ElementsAre("cordoned"));
}

TEST_F(PodRules, ALargeGangFindsTheZoneThatHoldsIt) {
  for (int i = 0; i < 200; ++i) {
    scheduler.PutNode(
        GpuNode(std::to_string(i), 8, {{"zone", std::to_string(i < 120 ? i / 60 : 9)}}));
  }
  const Rules rules{.relations = {ByZone(kTogether), ByNode(kApart)}, .marks = {"m"}};
  const auto nodes = NodesOf(Launch(Ruled(Cpus(1), rules), {.roles = {Ruled(Gpus(1, 70), rules)}}));
  EXPECT_EQ(std::set(nodes.begin(), nodes.end()).size(), 71);
  for (const std::string& node : nodes) EXPECT_GE(std::stoi(node), 120);
}

TEST_F(PodRules, AJobThatLacksCompanySaysSoAndBlocksNobody) {
  PutZones();
  const JobId lonely = Submit(Ruled(Gpus(1), {.relations = {ByZone(kTogether)}}), {.priority = 9});
  Launch(Gpus(1));
  const JobId wide = Submit(Gpus(8, 4));
  Pass();
  EXPECT_TRUE(Why(wide).reserved);
  const Obstacle obstacle = Why(lonely).obstacle;
  EXPECT_FALSE(obstacle.permanent);
  ASSERT_EQ(obstacle.fit.exclusions.size(), 1);
  EXPECT_EQ(obstacle.fit.exclusions[0].rule, NodeRule::kTogether);
  EXPECT_EQ(obstacle.fit.exclusions[0].detail, "rule");
  EXPECT_EQ(obstacle.fit.exclusions[0].nodes, 4);
  Occupy("c");
  EXPECT_THAT(Pass(), ElementsAre(lonely));
}

TEST_F(PodRules, AGangThatRepelsItselfMayNeverFit) {
  PutNodes("abc");
  const auto obstacle = scheduler.CheckFeasible({.roles = {Ruled(Gpus(1, 4), kPort)}});
  ASSERT_TRUE(obstacle);
  EXPECT_EQ(obstacle->fit.replicas_fitting, 3);
  EXPECT_EQ(obstacle->fit.exclusions.at(0).rule, NodeRule::kApart);
}

TEST_F(PodRules, AReservationWaitsForTheHolderOfItsPort) {
  PutNodes("a");
  const JobId holder = Launch(Ruled(Gpus(1), kPort), {.limit = hours(1)});
  const JobId next = Submit(Ruled(Gpus(7), kPort));
  Submit(Gpus(2), {.limit = hours(2)});
  const JobId brief = Submit(Gpus(2), {.limit = minutes(30)});
  scheduler.SetPriority(next, 1);
  EXPECT_THAT(Pass(), ElementsAre(brief));
  EXPECT_THAT(Why(next).waits_for, testing::Contains(holder));
  Finish(brief);
  EXPECT_THAT(Finish(holder), ElementsAre(next));
}

TEST_F(PodRules, EvictsTheHolderOfAPortAndKeepsThePort) {
  PutNodes("a");
  Launch(Gpus(1), {.yields_to_priority = true});
  const JobId holder = Launch(Ruled(Gpus(1), kPort), {.priority = 1, .yields_to_priority = true});
  const JobId urgent = Submit(Ruled(Gpus(1), kPort), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(holder));
  const Plan first = plan;
  EXPECT_THAT(Pass(), IsEmpty());
  plan = first;
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(urgent));
}

TEST_F(PodRules, AVolumeThatIsOnlyClaimedIsNotAttachedYet) {
  Node node = GpuNode("a");
  node.resources.push_back({"disks", 1});
  scheduler.PutNode(node);
  const auto with = [](const char* disk) {
    return Ruled(Gpus(1), {.attachments = {{"disks", disk}}});
  };
  const JobId old = Launch(with("old"), {.yields_to_priority = true});
  const JobId urgent = Submit(with("new"), {.priority = 9});
  const JobId sharer = Submit(with("new"));
  EXPECT_THAT(Pass(), IsEmpty());
  EXPECT_THAT(Victims(), ElementsAre(old));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(urgent, sharer));
}

TEST_F(PodRules, SparesTheCompanyThatItSeeks) {
  PutNodes("a");
  Launch(Ruled(Gpus(4), kMarked), {.yields_to_priority = true});
  const JobId other = Launch(Gpus(4), {.priority = 1, .yields_to_priority = true});
  Submit(Ruled(Gpus(4), {.relations = {ByNode(kTogether)}}), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(other));
}

TEST_F(PodRules, AGangIsEvictedWholeOrNotAtAll) {
  PutNodes("ab");
  const JobId one = Launch(Gpus(8), {.yields_to_priority = true, .gang = 7});
  const JobId two = Launch(Gpus(8), {.yields_to_priority = true, .gang = 7});
  Submit(Gpus(8), {.priority = 9, .never_preempts = true});
  Submit(Gpus(8), {.priority = 9, .gang = 7});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  scheduler.Remove(requests.size());
  scheduler.SetProtected(two, true);
  Submit(Gpus(8), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  scheduler.SetProtected(two, false);
  Pass();
  EXPECT_THAT(Victims(), UnorderedElementsAre(one, two));
}

TEST_F(PodRules, PlainPodsYieldToPriorityButNotToGuarantees) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(8)}}});
  PutNodes("ab");
  LaunchOn("a", Gpus(8), {.priority = 1, .yields_to_priority = true});
  const JobId cheap = LaunchOn("b", Gpus(8), {.yields_to_priority = true});
  const JobId owner = Submit(Gpus(8), {.queue = "owner"});
  Pass();
  EXPECT_THAT(Victims(), IsEmpty());
  scheduler.Remove(owner);
  scheduler.Finish(cheap, RunEnd::kNatural, now);
  const JobId urgent = Submit(Gpus(8), {.priority = 9});
  Pass();
  EXPECT_THAT(Victims(), ElementsAre(1));
  EXPECT_THAT(CarryOutEvictions(), ElementsAre(urgent));
}

TEST_F(PodRules, ARepairGoesBeforeEverything) {
  Configure({.queues = {{.name = "owner", .guarantee = GpuQuota(8)}}});
  PutNodes("a");
  const JobId first = Launch(Gpus(8), {.queue = "owner", .limit = hours(1)});
  Submit(Gpus(8), {.queue = "owner", .priority = 9});
  Pass();
  const JobId repair = Submit(Gpus(8), {.queue = "owner", .repairs = true});
  Pass();
  EXPECT_EQ(Why(repair).place, 1);
  EXPECT_THAT(Finish(first), ElementsAre(repair));
}

// Random jobs come, go and evict each other, while the model checks every start and every wait.
class RandomRules {
 public:
  explicit RandomRules(int seed) : dice_(seed) {
    for (int i = 0; i < 4; ++i) PutNode(std::to_string(i));
  }

  void Step() {
    now_ += minutes(1);
    if (dice_.OneIn(12)) PutNode(std::to_string(dice_.Below(4)));
    if (!model_.pods.empty() && dice_.OneIn(3)) End(dice_.EntryOf(model_.pods).job);
    if (waiting_.size() > 2) {
      scheduler_.Remove(waiting_.begin()->first);
      waiting_.erase(waiting_.begin());
    }
    Request request{.id = ++last_id_,
                    .priority = dice_.Among({0, 0, 1, 2}),
                    .submitted = now_,
                    .limit = hours(dice_.Among({1, 9})),
                    .roles = {DrawRole()},
                    .yields_to_priority = true};
    if (dice_.OneIn(3)) request.roles.push_back(DrawRole());
    scheduler_.Enqueue(request);
    waiting_[request.id] = request;
    Settle();
    for (const auto& [id, each] : waiting_) {
      const Cause cause = scheduler_.Explain(id, now_)->obstacle.cause;
      ASSERT_EQ(model_.Seats(PodsOf(each, {})), cause == Cause::kReserved) << "job " << id;
    }
  }

  int evictions = 0;

 private:
  void Settle() {
    for (int round = 0; round < 50; ++round) {
      const Plan plan = scheduler_.Pass(now_);
      for (const Start& start : plan.starts) {
        const auto pods = PodsOf(waiting_.extract(start.job).mapped(), start.replicas);
        ASSERT_TRUE(model_.Seats(pods)) << "job " << start.job;
        model_.pods.insert(model_.pods.end(), pods.begin(), pods.end());
      }
      for (const Eviction& eviction : plan.evictions) End(eviction.victim);
      evictions += static_cast<int>(plan.evictions.size());
      if (plan.evictions.empty() &&
          plan.next_pass.value_or(Time::max()) > now_ + std::chrono::seconds(1))
        return;
    }
    FAIL() << "the plans never settle";
  }

  void End(JobId job) {
    scheduler_.Finish(job, RunEnd::kCutShort, now_);
    std::erase_if(model_.pods, [&](const RuleModel::Pod& pod) { return pod.job == job; });
  }

  static std::vector<RuleModel::Pod> PodsOf(const Request& request,
                                            const std::vector<Placement>& places) {
    std::vector<RuleModel::Pod> pods;
    for (const Role& role : request.roles) {
      for (int i = 0; i < role.count; ++i) {
        pods.push_back({request.id, role, places.empty() ? "" : places[pods.size()].node});
      }
    }
    return pods;
  }

  void PutNode(const std::string& name) {
    Node node{.name = name, .resources = {{"cpu", 6000}}};
    if (dice_.OneIn(2)) node.resources.push_back({"disks", 1 + dice_.Below(2)});
    if (!dice_.OneIn(5)) node.labels["zone"] = std::to_string(dice_.Below(3));
    scheduler_.PutNode(model_.nodes[name] = node);
  }

  Role DrawRole() {
    Role role = Cpus(1 + dice_.Below(3), dice_.Among({1, 1, 2}));
    Rules& rules = role.rules;
    if (dice_.OneIn(5)) rules = OnlyOn({{"zone", Label::kNotIn, {"0"}}});
    for (const char* mark : {"m", "n"}) {
      if (dice_.OneIn(2)) rules.marks.emplace_back(mark);
    }
    while (rules.relations.size() < 2 && dice_.OneIn(2)) {
      Relation& relation =
          rules.relations.emplace_back(ByZone(dice_.Among({kTogether, kApart, kSkew}),
                                              dice_.Among({"m", "n"}), dice_.Among({0, 0, 0, 5})));
      if (dice_.OneIn(3)) relation.scope = Relation::Scope::kNode;
      relation.min_domains = dice_.Among({0, 0, 3});
      relation.ignores_affinity = dice_.OneIn(2);
    }
    if (dice_.OneIn(3)) rules.attachments.push_back({"disks", dice_.Among({"x", "y", "z"})});
    return role;
  }

  Dice dice_;
  Scheduler scheduler_;
  RuleModel model_;
  Time now_{hours(500'000)};
  JobId last_id_ = 0;
  std::map<JobId, Request> waiting_;
};

TEST(PodRulesModel, TheSearchTellsOneRoleOnANodeFromTheNextRoleOnTheNodeBefore) {
  RandomRules world(1451);
  for (int step = 0; step < 30 && !HasFailure(); ++step) world.Step();
}

TEST(PodRulesModel, JobsStartExactlyWhenTheirRulesAllow) {
  int evictions = 0;
  for (int seed = 0; seed < Seeds(60) && !HasFailure(); ++seed) {
    RandomRules world(seed);
    for (int step = 0; step < 30 && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      world.Step();
    }
    evictions += world.evictions;
  }
  EXPECT_GT(evictions, 0);
}

}  // namespace
}  // namespace berth::core
