#include "control/explain/pool_chances.h"

#include <algorithm>

#include "base/text.h"
#include "control/controller.h"
#include "control/explain/headroom.h"
#include "control/explain/obstacles.h"

namespace berth::control {
namespace {

using core::Cause;

bool IsLackOfNodes(Cause cause) {
  return cause == Cause::kUnknownLevel || cause == Cause::kUnknownGpuType ||
         cause == Cause::kNeverFits || cause == Cause::kResources ||
         cause == Cause::kFragmentation || cause == Cause::kTopology || cause == Cause::kReserved;
}

// A cluster may have gained nodes since it was last seen, and a machine is all that it was.
bool MayHaveUnseenNodes(Controller& controller, const PoolRules& pool, const JobRecord& job) {
  const Sites& sites = controller.sites();
  const auto hides_nodes = [&](const std::string& agent) {
    if (sites.Problem(agent).empty()) return false;
    const Venue venue = sites.VenueOf(agent, pool.name);
    return sites.venues().Takes(venue, job.definition) &&
           (venue.is_cluster() || !controller.nodes().HasAny(agent));
  };
  return sites.MayWaitForAgents(pool, job.definition) ||
         (sites.HasOwnNodesIn(pool) && hides_nodes("")) ||
         std::ranges::any_of(sites.AgentsOf(pool.name), hides_nodes);
}

std::string Capitalised(std::string text) {
  text[0] = ToUpper(text.substr(0, 1))[0];
  return text;
}

// How one pool stands for the job.
struct Standing {
  enum class Kind : uint8_t { kOpen, kGrowing, kOverQuota, kUnavailable };

  Kind kind = Kind::kOpen;
  std::string words;
};

Standing JudgeGrowth(Controller& controller, const Chance& chance, const core::Request& request) {
  const PoolRules& pool = *chance.pool;
  const PoolOutlook& outlook = controller.pools().outlook(pool.name);
  const std::string_view noun = MachineNoun(pool.provider);
  Headroom headroom(controller.scheduler().Queues(controller.now()));
  if (const std::string* queue = headroom.Take(request)) {
    return {Standing::Kind::kOverQuota,
            fmt::format("pool {} does not grow beyond the limits of queue {}", pool.name, *queue)};
  }
  if (outlook.pending > 0) {
    return {Standing::Kind::kGrowing,
            fmt::format("pool {} is growing by {}", pool.name, Count(outlook.pending, noun))};
  }
  if (outlook.headroom == 0 && controller.nodes().HasReachable(pool.name)) {
    return {Standing::Kind::kOpen, fmt::format("pool {} is at its maximum of {}", pool.name,
                                               Count(pool.max_machines, noun))};
  }
  return {chance.holds ? Standing::Kind::kOpen : Standing::Kind::kGrowing,
          fmt::format("pool {} can grow for it", pool.name)};
}

// The pool is as good as offline for a job that its other nodes could not hold.
Standing JudgeAbsentAgents(Controller& controller, const Chance& chance, core::Request request) {
  const std::string& pool = chance.pool->name;
  const Sites& sites = controller.sites();
  std::vector<std::string> absent = sites.AgentsOf(pool);
  std::erase_if(absent,
                [&sites](const std::string& agent) { return sites.Problem(agent).empty(); });
  if (absent.empty()) return {};
  const auto is_present = [&](const Venue& venue) {
    return venue.pool == pool && std::ranges::count(absent, venue.cluster) == 0;
  };
  sites.venues().KeepTo(is_present, request);
  // A machine's node has its agent's name.
  request.excluded_nodes.insert(request.excluded_nodes.end(), absent.begin(), absent.end());
  const bool holds = chance.holds && controller.scheduler().CouldHold(request);
  return {holds ? Standing::Kind::kOpen : Standing::Kind::kUnavailable,
          fmt::format("in pool {}, {}", pool, sites.DescribeProblem(absent[0]))};
}

Standing JudgePool(Controller& controller, const Chance& chance, const core::Request& request) {
  const PoolRules& pool = *chance.pool;
  if (const PoolOutlook& outlook = controller.pools().outlook(pool.name);
      !outlook.degraded.empty()) {
    return {
        outlook.takes_work && chance.holds ? Standing::Kind::kOpen : Standing::Kind::kUnavailable,
        fmt::format("pool {} is degraded: {}", pool.name, outlook.degraded)};
  }
  if (chance.could_grow) return JudgeGrowth(controller, chance, request);
  if (const std::string absence = controller.pools().Absence(pool); !absence.empty()) {
    return {Standing::Kind::kUnavailable,
            fmt::format("pool {} is offline: {}", pool.name, absence)};
  }
  return JudgeAbsentAgents(controller, chance, request);
}

}  // namespace

std::vector<Chance> ChancesOf(Controller& controller, const JobRecord& job,
                              const core::Request& request) {
  const Venues& venues = controller.sites().venues();
  std::vector<Chance> chances;
  if (venues.plain()) return chances;
  for (const PoolRules* pool : ByPriority(controller.rules().pools)) {
    if (venues.FindBar(pool->name, job.definition)) continue;
    core::Request there = request;
    venues.KeepTo([pool](const Venue& venue) { return venue.pool == pool->name; }, there);
    const Chance chance{
        .pool = pool,
        .holds = controller.scheduler().CouldHold(there),
        .could_grow = pool->sized() && controller.prospects().CouldHold(*pool, request),
        .unseen = MayHaveUnseenNodes(controller, *pool, job)};
    if (chance.holds || chance.could_grow || chance.unseen) chances.push_back(chance);
  }
  return chances;
}

PoolWait FindPoolWait(Controller& controller, const JobRecord& job,
                      const core::Obstacle& obstacle) {
  PoolWait wait;
  if (controller.sites().venues().plain() || !IsLackOfNodes(obstacle.cause)) return wait;
  const core::Request request = controller.RequestFor(job);
  std::vector<Standing> standings;
  for (const Chance& chance : ChancesOf(controller, job, request)) {
    const Standing& standing = standings.emplace_back(JudgePool(controller, chance, request));
    if (!standing.words.empty()) wait.remarks += fmt::format(" {}.", Capitalised(standing.words));
  }
  const auto first = [&standings](Standing::Kind kind) {
    const auto found = std::ranges::find(standings, kind, &Standing::kind);
    return found == standings.end() ? nullptr : &*found;
  };
  const auto blame = [&wait](const char* reason, const Standing& standing) {
    return PoolWait{reason, standing.words, wait.remarks};
  };
  if (const Standing* growing = first(Standing::Kind::kGrowing))
    return blame("pool_growing", *growing);
  if (standings.empty() || first(Standing::Kind::kOpen) != nullptr) return wait;
  if (const Standing* held = first(Standing::Kind::kOverQuota)) {
    return blame(ReasonCode(Cause::kQueueLimit), *held);
  }
  return blame("pool_unavailable", standings[0]);
}

}  // namespace berth::control
