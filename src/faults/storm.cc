#include "faults/storm.h"

namespace berth::faults {
namespace {

constexpr Duration kStormLength = 25s;

}  // namespace

Storm::Storm(Stage& stage, const Layout& layout, ServerHost& server, std::list<AgentHost>& agents,
             Users& users)
    : stage_(stage), layout_(layout), server_(server), agents_(agents), users_(users) {
  const auto scatter = [&stage](int times, Duration until, const Task& task) {
    for (int i = 0; i < times; ++i) stage.timeline.After(stage.Between(0s, until), task);
  };
  scatter(4, 3s, [this] { users_.Submit(); });
  scatter(5, kStormLength, [this] { users_.Submit(); });
  scatter(stage.dice.Among({2, 8}), kStormLength, [this] { users_.Meddle(); });
  scatter(3, kStormLength, [this] { Operate(); });
  scatter(stage.dice.Among({6, 15, 30}), kStormLength, [this] { Strike(); });
  stage.Lasts(kStormLength, [this] {
    stage_.Note("world", "no more faults begin");
    stage_.EndStorm();
    server_.Spare();
    for (AgentHost& agent : agents_) agent.Spare();
  });
}

void Storm::Strike() {
  const Kind kind = stage_.dice.Among(
      {Kind::kServerCrash, Kind::kServerCrash, Kind::kServerFreeze, Kind::kDiskFull,
       Kind::kAgentCrash, Kind::kAgentCrash, Kind::kAgentFreeze, Kind::kLinkReset,
       Kind::kLinkHalfOpen, Kind::kLinkSilent, Kind::kPartition, Kind::kPartition, Kind::kPowerCut,
       Kind::kNodeDeath, Kind::kNodeIsolation, Kind::kNodeDeletion, Kind::kClusterOutage,
       Kind::kClockForwards, Kind::kClockBackwards});
  if (!stage_.Has(kind)) return;
  switch (kind) {
    case Kind::kServerCrash: return server_.Crash();
    case Kind::kServerFreeze:
      stage_.Count(kind, server_.name());
      return server_.Freeze(DrawLength());
    case Kind::kDiskFull: stage_.Count(kind, server_.name()); return server_.FillDisk(DrawLength());
    case Kind::kPowerCut: {
      Host& host = DrawHost();
      stage_.Count(kind, host.name());
      return host.CutPower(DrawLength());
    }
    case Kind::kClockForwards:
    case Kind::kClockBackwards: return Jump(kind, stage_.dice.OneIn(2) ? server_ : DrawHost());
    case Kind::kNodeDeath:
    case Kind::kNodeIsolation:
    case Kind::kNodeDeletion:
    case Kind::kClusterOutage:
      if (layout_.own_cluster > 0) StrikeCluster(kind, *server_.site());
      if (layout_.agent_cluster > 0) StrikeCluster(kind, *agents_.back().site());
      return;
    default:
      if (!agents_.empty()) StrikeAgent(kind, stage_.dice.EntryOf(agents_));
  }
}

void Storm::StrikeCluster(Kind kind, Site& site) {
  stage_.Count(kind, site.name());
  const Duration length = DrawLength();
  if (kind == Kind::kClusterOutage) return site.BecomeUnreachable(length);
  const Site::Health how = kind == Kind::kNodeDeath       ? Site::Health::kDead
                           : kind == Kind::kNodeIsolation ? Site::Health::kCutOff
                                                          : Site::Health::kDeleted;
  site.LoseNode(stage_.dice.Below(std::ssize(site.nodes())), how, length + 2s);
}

void Storm::StrikeAgent(Kind kind, AgentHost& agent) {
  if (kind == Kind::kAgentCrash) return agent.Crash();
  stage_.Count(kind, agent.name());
  // Half of them outlast any lease.
  const Duration length = stage_.dice.OneIn(2) ? stage_.Between(10s, 16s) : DrawLength();
  if (kind == Kind::kAgentFreeze) return agent.Freeze(length);
  if (kind == Kind::kPartition) return agent.Partition(length);
  agent.Break(kind);
}

void Storm::Jump(Kind kind, Host& host) {
  const Duration by = stage_.Between(1ms, stage_.dice.Among<Duration>({2s, 20s, 20s, 5min}));
  stage_.Count(kind, host.name());
  stage_.Note(host.name(), "its clock jumps by {}", FormatDuration(by));
  host.clock().Jump(kind == Kind::kClockForwards ? by : -by);
  jumps_ += by;
}

void Storm::Operate() {
  const Kind kind = stage_.dice.Among(
      {Kind::kDrain, Kind::kDrain, Kind::kReconfigure, Kind::kReconfigure, Kind::kRemoveAgent});
  if (!stage_.Has(kind)) return;
  if (kind == Kind::kReconfigure) return server_.Configure(DrawConfig(stage_, layout_));
  if (kind == Kind::kRemoveAgent) {
    if (!agents_.empty()) users_.Remove(stage_.dice.EntryOf(agents_));
    return;
  }
  Host& host = DrawHost();
  if (host.site() == nullptr) return;
  const std::string& node = stage_.dice.EntryOf(host.site()->nodes()).name;
  users_.Drain(&host != &server_ && host.site()->is_cluster() ? host.name() + "/" + node : node);
}

Host& Storm::DrawHost() {
  if (stage_.dice.OneIn(std::ssize(agents_) + 1)) return server_;
  return stage_.dice.EntryOf(agents_);
}

Duration Storm::DrawLength() {
  return stage_.Between(1ms, stage_.dice.Among<Duration>({1s, 6s, 22s}));
}

}  // namespace berth::faults
