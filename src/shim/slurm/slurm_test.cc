#include <gmock/gmock.h>

#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"
#include "shim/slurm/options.h"
#include "shim/slurm/pmi.h"
#include "shim/slurm/step_plan.h"

namespace berth::shim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The options as NAME=value, then the other words; or the error.
std::string Respelled(std::string_view line) {
  const Words words = Pieces(line, " ");
  std::span<const std::string> rest = words;
  const auto options = TakeOptions(Program::kSrun, rest);
  if (!options) return options.error();
  std::string text;
  for (const Option& option : *options) text += Cat({option.name, "=", option.value, " "});
  return text + Joined(rest, " ");
}

TEST(SlurmOptions, AreReadAsGetoptReadsThem) {
  EXPECT_EQ(Respelled("-N2 -n 4 --cpus-per-t 3 --time=5 x -l"),
            "nodes=2 ntasks=4 cpus-per-task=3 time=5 x -l");
  EXPECT_EQ(Respelled("-luK1 -K x"), "label= unbuffered= kill-on-bad-exit=1 kill-on-bad-exit= x");
  EXPECT_EQ(Respelled("--exclusive --tasks-per-node=1 -- -x"), "exclusive= ntasks-per-node=1 -x");
  EXPECT_THAT(Respelled("--gpu=1"), HasSubstr("ambiguous"));
  EXPECT_THAT(Respelled("--array=1"), HasSubstr("no option"));
  EXPECT_THAT(Respelled("--label=1"), HasSubstr("takes no value"));
  EXPECT_THAT(Respelled("-N"), HasSubstr("needs a value"));
}

TEST(SlurmOptions, TimesAreInSlurmsUnits) {
  for (const auto& [text, seconds] :
       std::vector<std::pair<const char*, int64_t>>{{"30", 1800},
                                                    {"6:10", 370},
                                                    {"48:00:01", 172801},
                                                    {"1-2", 93600},
                                                    {"1-0:30", 88200},
                                                    {"0-0:0:5", 5},
                                                    {"UNLIMITED", 0}}) {
    EXPECT_EQ(ParseSlurmSeconds(text).value_or(-1), seconds) << text;
  }
  for (const char* bad : {"", "1h", "1:", "1::2", "1:2:3:4", "-5", "1-", "1.5"}) {
    EXPECT_FALSE(ParseSlurmSeconds(bad)) << bad;
  }
}

TEST(Hostlist, FoldsAndExpandsInOrder) {
  const Words names = {"gpu08", "gpu09", "gpu10", "gpu3", "login", "10.0.0.9", "10.0.0.10", "a1"};
  EXPECT_EQ(FoldHostlist(names), "gpu[08-10,3],login,10.0.0.[9-10],a1");
  EXPECT_EQ(*ExpandHostlist(FoldHostlist(names)), names);
  EXPECT_THAT(*ExpandHostlist("r[1-2]n[0,5] x"), ElementsAre("r1n0", "r1n5", "r2n0", "r2n5", "x"));
  for (const char* bad : {"a[", "a]", "a[]", "a[2-1]", "a[x]", "a[0-999999]", "[0-999][0-999]"}) {
    EXPECT_FALSE(ExpandHostlist(bad)) << bad;
  }
}

TEST(NodeNames, DifferAndLeadToTheirMachines) {
  Card card{.role = "main", .hosts = {"localhost", "localhost"}};
  EXPECT_THAT(NodeNames(card, ""), ElementsAre("127.0.0.1", "127.0.0.2"));
  card.hosts = {"10.0.0.5", "box", "10.0.0.5", "box"};
  EXPECT_THAT(NodeNames(card, ""), ElementsAre("10.0.0.5", "box", "012.0.0.5", "main-3"));
  card.hosts = {"main-0.gang", "main-1.gang"};
  card.in_pod = true;
  EXPECT_THAT(NodeNames(card, "search a.svc.cluster.local svc.cluster.local\n"),
              ElementsAre("main-0", "main-1"));
  EXPECT_EQ(NodeNames(card, "search a.svc.lab svc.lab gang.a.svc.cluster.local\n"), card.hosts);
}

TEST(FileNames, TakeSlurmsPatterns) {
  const Card card{.job = 12, .array = 9, .index = 3, .name = "fit", .owner = "ops"};
  EXPECT_EQ(ExpandFileName("%u/%x-%A_%3a.%j.%J.%N.%t%%%q%", card, {"n1", 2, 0, 7}),
            "ops/fit-9_003.12.12.2.n1.7%%q%");
  EXPECT_EQ(ExpandFileName("\\%j", card, {}), "%j");
}

// Three nodes, each with two tasks, four CPUs and four GPUs.
class StepPlanTest : public testing::Test {
 protected:
  Outcome<StepPlan> Plan(std::string_view line) {
    return PlanStep(
        Pieces(Cat({line, " true"}), " "),
        {card_, names_, env_, [](const std::string&) { return std::string("c\nb\n"); }});
  }

  // Each task as "node:GPUs"; or "waits", or the error. The step goes on running.
  std::string Start(std::string_view line) {
    const Outcome<StepPlan> plan = Plan(line);
    if (!plan) return plan.error();
    const std::optional<Grant> grant = ledger_.Take(plan->wish);
    if (!grant) return "waits";
    running_.emplace_back(plan->wish, *grant);
    Words tasks(plan->wish.tasks);
    const std::vector<Numbers> dealt = DealTasks(*grant, plan->cyclic);
    for (size_t i = 0; i < dealt.size(); ++i) {
      const Seat& seat = grant->seats[i];
      for (uint32_t local = 0; local < seat.tasks; ++local) {
        std::string& task = tasks.at(dealt[i][local]) = names_[seat.rank] + ":";
        for (const uint32_t gpu : plan->GpusOf(local, plan->GpusOn(seat, 4))) task += Decimal(gpu);
      }
    }
    return Joined(tasks, " ");
  }

  void EndLast() {
    ledger_.Release(running_.back().first, running_.back().second);
    running_.pop_back();
  }

  std::string Alone(std::string_view line) {
    std::string layout = Start(line);
    if (!running_.empty()) EndLast();
    return layout;
  }

  const Words names_ = {"a", "b", "c"};
  const Card card_{.hosts = names_, .cpus = 4, .gpus = 4, .job = 5, .slurm = true, .tasks = 6};
  Variables env_{Words{"SLURM_NTASKS=6", "SLURM_NTASKS_PER_NODE=2", "SLURM_GPUS_PER_TASK=1"}};
  Ledger ledger_{3, 4, 4};
  std::vector<std::pair<Wish, Grant>> running_;
};

TEST_F(StepPlanTest, LaysTasksOut) {
  EXPECT_EQ(Alone(""), "a:0 a:1 b:0 b:1 c:0 c:1");
  EXPECT_EQ(Alone("-m cyclic -n4"), "a:0 b:0 c:0 a:1");
  EXPECT_EQ(Alone("-w b"), "b:0 b:1");
  EXPECT_EQ(Alone("-w ./hosts -n1"), "b:0");
  EXPECT_EQ(Alone("-x a --ntasks-per-node=1 --gpus-per-task=2"), "b:01 c:01");
  EXPECT_EQ(Alone("-N1 -r2 --gres=gpu:3"), "c:012 c:012");
  EXPECT_EQ(Alone("-N1 --gres=none"), "a: a:");
  EXPECT_EQ(Alone("-N1 --gres=gpu:4 --gpu-bind=map_gpu:3,1"), "a:3 a:1");
}

TEST_F(StepPlanTest, StepsThatShareTheJobGetTheirOwnGpusAndTakeTurns) {
  for (const char* expected : {"a:01", "b:01", "c:01", "a:23", "b:23", "c:23", "waits"}) {
    EXPECT_EQ(Start("-n1 --gpus=2"), expected);
  }
  EndLast();
  EXPECT_EQ(Start("-n1 --gpus=2"), "c:23");
  EXPECT_EQ(Start("-n1 -w a --exact"), "waits");
  EXPECT_NE(Start("-n1 --overlap"), "waits");
  EXPECT_NE(Start(""), "waits");
}

TEST_F(StepPlanTest, SaysWhatItCannotHonour) {
  for (const char* line : {"--prolog", "--multi-prog", "--container-image", "--jobid", "--mpi"}) {
    EXPECT_THAT(Alone(Cat({line, " 6"})), HasSubstr(line));
  }
  EXPECT_THAT(Alone("-N4"), HasSubstr("needs 4 nodes"));
  EXPECT_THAT(Alone("-w d"), HasSubstr("none of the job's nodes"));
  EXPECT_THAT(Alone("--gpus-per-task=3"), HasSubstr("needs 6 GPUs"));
  EXPECT_THAT(Plan("--cpu-bind=cores --jobid 5")->remarks, ElementsAre(HasSubstr("--cpu-bind")));
  EXPECT_THAT(Plan("--cpu_bind=v,none")->remarks, ElementsAre());
}

TEST_F(StepPlanTest, ContainerOptionsGiveWayToTheJobsImage) {
  env_.Set(kImageVariable, "own");
  const Outcome<StepPlan> plan = Plan("--container-image other --container-workdir=/w --pty");
  ASSERT_TRUE(plan) << plan.error();
  EXPECT_EQ(plan->folder, "/w");
  EXPECT_THAT(plan->remarks, ElementsAre(HasSubstr("--container-image"), HasSubstr("--pty")));
}

TEST(Pmi, RanksMeetAtABarrierAndReadEachOthersValues) {
  PmiServer server({0, 0, 1, 1, 2});
  EXPECT_THAT(server.Feed(0, "cmd=get kvsname=berth key=PMI_process_mapping\n").at(0).line,
              HasSubstr("value=(vector,(0,2,2),(2,1,1))\n"));
  EXPECT_TRUE(server.Feed(1, "cmd=init pmi_ver").empty());
  EXPECT_EQ(server.Feed(1, "sion=1\ncmd=put key=k value=a=b\n").size(), 2U);
  for (uint32_t task = 0; task < 4; ++task)
    EXPECT_TRUE(server.Feed(task, "cmd=barrier_in\n").empty());
  EXPECT_EQ(server.Feed(4, "cmd=barrier_in\n").at(0).task, PmiServer::kEveryTask);
  EXPECT_THAT(server.Feed(4, "cmd=get key=k\n").at(0).line, HasSubstr("value=a=b\n"));
  EXPECT_EQ(server.failure(), "");
  server.Feed(2, "cmd=init pmi_version=2\n");
  EXPECT_THAT(server.failure(), HasSubstr("task 2 needs mpirun"));
}

TEST(Pmi, NoRankWaitsForOneThatHasEnded) {
  PmiServer unfinished({0, 0});
  unfinished.Feed(1, "cmd=init pmi_version=1\n");
  unfinished.OnExit(1);
  EXPECT_THAT(unfinished.failure(), HasSubstr("task 1 has ended without MPI_Finalize"));

  PmiServer early({0, 0});
  early.OnExit(1);
  EXPECT_EQ(early.failure(), "");
  early.Feed(0, "cmd=barrier_in\n");
  EXPECT_THAT(early.failure(), HasSubstr("task 1 has ended"));

  PmiServer late({0, 0});
  late.Feed(0, "cmd=barrier_in\n");
  late.OnExit(1);
  EXPECT_THAT(late.failure(), HasSubstr("task 1 has ended"));
}

}  // namespace
}  // namespace berth::shim
