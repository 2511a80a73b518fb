#include "faults/world.h"

#include <algorithm>
#include <list>
#include <map>

#include "base/log.h"
#include "control/job_record.h"
#include "faults/storm.h"

namespace berth::faults {
namespace {

constexpr Duration kPollInterval = 2s;
// These count from the end of the last fault.
constexpr Duration kLongestIdleness = 90s;
constexpr Duration kLongestRecovery = 15min;
// A world takes some thousands.
constexpr int64_t kMostSteps = 2'000'000;

std::unique_ptr<Site> OwnSite(Stage& stage, const Layout& layout) {
  if (!layout.own_machine && layout.own_cluster == 0) return nullptr;
  return std::make_unique<Site>(stage, "home", layout.own_cluster);
}

void CountOutcomes(const History& history, Tally& tally) {
  namespace reasons = control::reasons;
  static const std::map<std::string_view, Kind> by_transition = {
      {reasons::kRestarting, Kind::kRestarted},
      {reasons::kWithdrawn, Kind::kWithdrawn},
      {reasons::kDependenciesMet, Kind::kDependenciesMet},
      {reasons::kDependencyNeverMet, Kind::kDependencyNeverMet}};
  static const std::map<std::string_view, Kind> by_attempt = {
      {reasons::kEvicted, Kind::kEvicted}, {reasons::kDrained, Kind::kDrained},
      {reasons::kLost, Kind::kLost},       {reasons::kTimeLimit, Kind::kTimeLimit},
      {reasons::kStalled, Kind::kStalled}, {reasons::kStartTimeout, Kind::kStartTimeout}};
  const auto count = [&tally](const auto& kinds, const auto& records) {
    for (const auto& record : records) {
      if (const auto kind = kinds.find(record.reason()); kind != kinds.end()) ++tally[kind->second];
    }
  };
  for (const auto& [id, job] : history.jobs) {
    if (job.state() == v1::Job::succeeded) ++tally[Kind::kSucceeded];
    if (job.state() == v1::Job::failed) ++tally[Kind::kFailed];
    if (job.state() == v1::Job::cancelled) ++tally[Kind::kCancelled];
    count(by_transition, job.history());
    count(by_attempt, job.attempts());
  }
}

class World {
 public:
  explicit World(Stage& stage)
      : stage_(stage),
        layout_(DrawLayout(stage)),
        server_(stage, OwnSite(stage, layout_), DrawConfig(stage, layout_)),
        witness_(stage, server_),
        users_(stage, layout_, server_, witness_),
        storm_(stage, layout_, server_, agents_, users_) {
    for (int i = 0; i < layout_.machines; ++i) {
      agents_.emplace_back(stage, server_, fmt::format("host{}", i), kMachinePool, 0);
    }
    if (layout_.agent_cluster > 0) {
      agents_.emplace_back(stage, server_, "east", kClusterPool, layout_.agent_cluster);
    }
  }

  void Run() {
    server_.Start();
    for (AgentHost& agent : agents_) agent.Start();
    witness_.FollowEvents();
    Poll();
    for (int64_t steps = 0; !over_ && steps < kMostSteps; ++steps) stage_.timeline.Step();
    if (!over_) stage_.history.unfinished = "the world never comes to rest";
    stage_.history.end = stage_.now();
  }

 private:
  // Once faults have stopped, it only reads, and undoes holds and drains. So nothing makes up for
  // a pass that the controller forgot to ask for.
  void Poll() {
    if (ending_) return;
    stage_.timeline.After(kPollInterval, [this] { Poll(); });
    const History& history = stage_.history;
    if (stage_.stormy() || stage_.now() <= history.calm + kPollInterval) return;
    Duration busy_until = history.calm;
    for (const faults::Run& run : history.runs) {
      busy_until = std::max(busy_until, run.end.value_or(stage_.now()));
    }
    if (stage_.now() > history.calm + kLongestRecovery + storm_.jumps()) {
      return End("work goes on long after faults have stopped");
    }
    if (stage_.now() > busy_until + kLongestIdleness) {
      return End(AreSitesClean() ? "nothing runs" : "nothing runs, and replicas' files are left");
    }
    users_.ReleaseHeldJobs();
    if (busy_until < stage_.now() && !users_.await_answers()) EndIfAllIsDone();
  }

  void EndIfAllIsDone() {
    v1::ListJobsRequest request;
    for (const v1::Job::State state :
         {v1::Job::queued, v1::Job::held, v1::Job::starting, v1::Job::running, v1::Job::stopping}) {
      request.add_state(state);
    }
    server_.Call(&control::Service::ListJobs, Operator(), request, [this](const auto& page) {
      if (!page.value().jobs().empty()) return users_.ResumeNodes();
      if (AreSitesClean()) End("");
    });
  }

  bool AreSitesClean() {
    const auto is_clean = [](Host& host) {
      return host.site() == nullptr || host.site()->replicas().empty();
    };
    return is_clean(server_) && std::ranges::all_of(agents_, is_clean);
  }

  void End(const std::string& unfinished) {
    if (std::exchange(ending_, true)) return;
    if (!unfinished.empty()) stage_.history.unfinished = unfinished;
    witness_.ReadAll([this] { over_ = true; });
  }

  Stage& stage_;
  Layout layout_;
  ServerHost server_;
  std::list<AgentHost> agents_;
  Witness witness_;
  Users users_;
  Storm storm_;
  bool ending_ = false;
  bool over_ = false;
};

}  // namespace

Report RunWorld(uint64_t seed, const std::function<void(std::string_view)>& trace) {
  Stage stage(seed, trace);
  SetLogSink([&stage](LogLevel, std::string_view line) { stage.Note("log", "{}", line); });
  World(stage).Run();
  SetLogSink(nullptr);
  CountOutcomes(stage.history, stage.tally);
  return {stage.tally, Check(stage.history)};
}

}  // namespace berth::faults
