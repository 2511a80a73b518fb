#include "control/pools/pools.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"
#include "control/attempts/outcome.h"
#include "control/controller.h"
#include "control/views.h"
#include "schema/config_rules.h"

namespace berth::control {
namespace {

constexpr size_t kMostStartSamples = 64;

void AddScaled(const google::protobuf::Map<std::string, double>& amounts, double times,
               google::protobuf::Map<std::string, double>& totals) {
  for (const auto& [resource, amount] : amounts) totals[resource] += times * std::max(amount, 0.0);
}

void AddMembers(const std::vector<PoolNode>& members, v1::Pool& pool) {
  std::set<JobId> jobs;
  std::set<std::string> types(pool.gpu_types().begin(), pool.gpu_types().end());
  for (const PoolNode& member : members) {
    const core::NodeView& view = member.view;
    jobs.insert(view.jobs.begin(), view.jobs.end());
    types.insert(view.node.gpus.begin(), view.node.gpus.end());
    if (!member.ready) continue;
    pool.set_ready_nodes(pool.ready_nodes() + 1);
    const v1::Node node = ToNode(view);
    AddScaled(node.capacity(), 1, *pool.mutable_capacity());
    AddScaled(node.free(), 1, *pool.mutable_free());
    for (const core::Amount& relet : view.relet) {
      if (!node.capacity().contains(relet.resource)) continue;
      AddScaled(ToAmountMap({relet}, 0), -1, *pool.mutable_capacity());
    }
    AddScaled(ToAmountMap({}, view.relet_gpus), -1, *pool.mutable_capacity());
  }
  types.erase("");
  pool.mutable_gpu_types()->Assign(types.begin(), types.end());
  pool.set_nodes(members.size());
  pool.set_running_jobs(jobs.size());
}

}  // namespace

Pools::Pools(Loop& loop, Controller& controller) : loop_(loop), controller_(controller) {}

void Pools::SetOutlook(const std::string& pool, const PoolOutlook& outlook, bool restored) {
  if (Find(pool) == nullptr || outlooks_[pool] == outlook) return;
  const bool was_healthy = std::exchange(outlooks_[pool], outlook).degraded.empty();
  const std::string& cause = outlooks_[pool].degraded = StorableText(outlook.degraded);
  controller_.nodes().SetDegraded(pool, outlook.takes_work ? "" : cause);
  controller_.prospects().SetLabels(pool, outlook.labels);
  CountNodesToCome();
  if (was_healthy == cause.empty() || restored) return;

  v1::Event& event = controller_.jobs().Publish();
  event.set_pool(pool);
  event.set_reason(cause.empty() ? "pool_healthy" : "pool_degraded");
  event.set_message(cause.empty() ? fmt::format("pool {} is healthy again", pool)
                                  : fmt::format("pool {} is degraded: {}", pool, cause));
  cause.empty() ? LogInfo("{}", event.message()) : LogWarning("{}", event.message());
}

const PoolOutlook& Pools::outlook(const std::string& pool) const {
  static const PoolOutlook none;
  const auto found = outlooks_.find(pool);
  return found == outlooks_.end() ? none : found->second;
}

std::optional<core::Node> Pools::Prospect(const std::string& pool) const {
  const PoolRules* rules = Find(pool);
  if (rules == nullptr || !rules->sized()) return std::nullopt;
  return controller_.prospects().NodeOf(*rules);
}

std::vector<PoolNode> Pools::Members(const std::string& pool) const {
  return controller_.nodes().Members(pool);
}

StartTimes Pools::StartTimesOf(const std::string& pool) const {
  StartTimes times;
  if (const auto samples = samples_.find(pool); samples != samples_.end()) {
    times.recent = samples->second;
  }
  for (const auto& [id, starting] : starting_) {
    if (starting.pool != pool || !controller_.sites().Problem(starting.agent).empty()) continue;
    times.starting_since.push_back(Since(starting));
  }
  std::ranges::sort(times.starting_since);
  return times;
}

void Pools::Close(const std::string& node, const std::string& message) {
  controller_.nodes().SetLeaving(node, message.empty() ? "its pool is shrinking" : message);
}

void Pools::Reopen(const std::string& node) { controller_.nodes().SetLeaving(node, ""); }

void Pools::OnRulesChanged() {
  const auto is_gone = [this](const auto& each) { return Find(each.first) == nullptr; };
  std::erase_if(outlooks_, is_gone);
  std::erase_if(samples_, is_gone);
  CountNodesToCome();
}

void Pools::OnMoved(const JobRecord& job) {
  if (job.state() == v1::Job::starting && controller_.rules().has_pools) {
    const v1::Replica& first = job.attempt().replicas(0);
    starting_[job.id] = {first.pool().empty() ? std::string(schema::kDefaultPool) : first.pool(),
                         first.agent(), loop_.Now()};
    return;
  }
  const auto starting = starting_.extract(job.id);
  const bool counts =
      job.state() == v1::Job::running || job.latest().reason() == reasons::kStartTimeout;
  if (!starting || !counts) return;
  std::deque<StartTimes::Sample>& samples = samples_[starting.mapped().pool];
  if (samples.size() == kMostStartSamples) samples.pop_front();
  samples.push_back({loop_.Now(), loop_.Now() - Since(starting.mapped())});
}

v1::ListPoolsResponse Pools::List() const {
  v1::ListPoolsResponse response;
  for (const PoolRules* rules : ByPriority(controller_.rules().pools)) {
    v1::Pool pool = Describe(*rules);
    const bool is_implied =
        *rules == PoolRules{.name = std::string(schema::kDefaultPool), .rank = rules->rank};
    if (!is_implied || pool.nodes() > 0 || !controller_.rules().has_pools ||
        !controller_.sites().AgentsOf(rules->name).empty()) {
      *response.add_pools() = std::move(pool);
    }
  }
  return response;
}

const PoolRules* Pools::Find(const std::string& pool) const {
  return FindPool(controller_.rules().pools, pool);
}

Time Pools::Since(const Starting& starting) const {
  return std::max(starting.since, controller_.sites().SeenSince(starting.agent));
}

void Pools::CountNodesToCome() {
  std::vector<core::NodesToCome> nodes;
  for (const auto& [pool, outlook] : outlooks_) {
    const std::optional<core::Node> node = outlook.degraded.empty() ? Prospect(pool) : std::nullopt;
    if (node) nodes.push_back({*node, outlook.pending + outlook.headroom});
  }
  controller_.scheduler().SetNodesToCome(nodes);
  controller_.RequestPass();
}

v1::Pool Pools::Describe(const PoolRules& rules) const {
  const PoolOutlook& now = outlook(rules.name);
  v1::Pool pool;
  pool.set_name(rules.name);
  pool.set_priority(rules.priority);
  pool.add_gpu_types(rules.gpu_type);
  pool.set_preemptible(rules.preemptible);
  pool.set_requires_selector(rules.requires_selector);
  pool.set_provider(std::string(ProviderName(rules.provider)));
  pool.set_pending_nodes(now.pending);
  pool.set_max_nodes(rules.max_machines);
  if (now.pending > 0) {
    AddScaled(ToAmountMap(rules.machine, rules.machine_gpus), now.pending, *pool.mutable_pending());
  }
  AddMembers(Members(rules.name), pool);
  pool.set_health(HealthOf(rules));
  pool.set_message(now.degraded.empty() && !rules.sized() ? Absence(rules) : now.degraded);
  if (pool.message().empty() && pool.nodes() == 0 && !rules.sized() &&
      !rules.node_selector.empty()) {
    pool.set_message("its nodeSelector finds none of the server's nodes");
  }
  return pool;
}

const char* Pools::HealthOf(const PoolRules& pool) const {
  if (!outlook(pool.name).degraded.empty()) return "degraded";
  return pool.sized() || Absence(pool).empty() ? "healthy" : "offline";
}

std::string Pools::Absence(const PoolRules& pool) const {
  const Sites& sites = controller_.sites();
  if (controller_.nodes().HasReachable(pool.name)) return "";
  if (sites.AwaitsAgents(pool)) return "no agent has joined it";
  const std::vector<std::string> agents = sites.AgentsOf(pool.name);
  if (agents.empty()) return sites.Problem("");
  const auto is_well = [&sites](const std::string& agent) { return sites.Problem(agent).empty(); };
  if (std::ranges::any_of(agents, is_well)) return "";
  return sites.DescribeProblem(agents[0]) +
         (agents.size() == 1 ? "" : ", and none of its other agents is working");
}

}  // namespace berth::control
