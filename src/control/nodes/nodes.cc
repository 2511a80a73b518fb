#include "control/nodes/nodes.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "control/to_core.h"
#include "schema/config_rules.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr auto kAllNodes = [](const auto& /*name*/, const auto& /*node*/) { return true; };

}  // namespace

Nodes::Nodes(Loop& loop, Journal& journal, core::Scheduler& scheduler, const Rules& rules,
             const Sites& sites, Listener listener)
    : loop_(loop),
      scheduler_(scheduler),
      rules_(rules),
      sites_(sites),
      listener_(std::move(listener)),
      closures_(loop, journal, rules, [this] { UpdateCore(kAllNodes); }),
      suspects_(rules) {}

void Nodes::OnRulesChanged() {
  for (auto& [name, node] : known_) Examine(name, node);
  std::erase_if(degraded_, [&](const auto& each) { return !FindPool(rules_.pools, each.first); });
  UpdateCore(kAllNodes);
}

void Nodes::OnSiteChanged(const std::string& agent) {
  // Whether there are agents decides what a problem of the server's own site does to its nodes.
  const bool own_too = !sites_.Problem("").empty() && sites_.agents().size() <= 1;
  UpdateCore([&](const std::string&, const Known& node) {
    return node.agent.get() == agent || (own_too && node.agent.get().empty());
  });
}

bool Nodes::Put(const internal::Node& node) {
  const auto [entry, fresh] = known_.try_emplace(node.name());
  Known& known = entry->second;
  known.cordoned = node.unschedulable();
  known.agent = node.agent();
  const auto label = node.labels().find(kPoolLabel);
  known.pool_label = label == node.labels().end() ? std::nullopt : std::optional(label->second);
  known.unnamed_gpus.clear();
  for (int i = 0; i < std::min(node.gpus_size(), core::kMaxDevices); ++i) {
    if (node.gpus(i).empty()) known.unnamed_gpus.push_back(i);
  }
  std::string conditions = ",";
  for (const auto& [type, status] : node.conditions()) {
    conditions += fmt::format("{}={},", type, status);
  }
  known.conditions = std::move(conditions);
  Examine(node.name(), known);
  TellCore(ToCore(node), known);
  return fresh;
}

void Nodes::Remove(const std::string& name) {
  known_.erase(name);
  leaving_.erase(name);
  suspects_.Forget(name);
  scheduler_.RemoveNode(name);
}

Result<> Nodes::Drain(const std::string& name, const std::string& message) {
  if (!known_.contains(name)) return NoSuchNode(name);
  closures_.Drain(name, message);
  return {};
}

Result<> Nodes::Resume(const std::string& name) {
  suspects_.Forget(name);
  if (closures_.Resume(name)) return {};
  const auto known = known_.find(name);
  if (known == known_.end()) return NoSuchNode(name);
  if (IsOpen(name)) return {};
  v1::Node node;
  node.set_name(name);
  Describe(node);
  const std::string& fault = known->second.fault.get();
  return Fail(ErrorCode::kRefused, "Berth did not drain {}: {}", name,
              known->second.cordoned ? "it is cordoned, which `kubectl uncordon` ends"
              : fault.empty()        ? node.message()
                                     : fmt::format("it returns once it no longer has {}", fault));
}

void Nodes::SetDegraded(const std::string& pool, const std::string& cause) {
  const bool changed =
      cause.empty() ? degraded_.erase(pool) > 0 : degraded_.insert_or_assign(pool, cause).second;
  if (changed)
    UpdateCore([&](const std::string&, const Known& node) { return node.pool.get() == pool; });
}

void Nodes::SetLeaving(const std::string& name, const std::string& message) {
  const bool changed =
      message.empty() ? leaving_.erase(name) > 0 : leaving_.insert_or_assign(name, message).second;
  if (changed) UpdateCore([&](const std::string& other, const Known&) { return other == name; });
}

void Nodes::OnAttemptOver(const JobRecord& job) {
  if (rules_.has_pools) {
    for (const v1::Replica& replica : job.attempt().replicas()) {
      const auto known = known_.find(replica.node());
      if (known != known_.end()) known->second.last_used = loop_.Now();
    }
  }
  if (job.attempt().reason() != reasons::kCompleted && WasBlind(job.attempt())) return;
  for (const std::string& name : suspects_.OnAttemptOver(job, loop_.Now())) Judge(name);
}

void Nodes::OnRefusal(const std::string& name, const JobRecord& job) {
  suspects_.Blame(name, job, loop_.Now());
  Judge(name);
}

bool Nodes::IsLost(const std::string& name) const {
  const auto known = known_.find(name);
  return known != known_.end() && known->second.lost;
}

std::string Nodes::Fault(const std::string& name) const {
  const auto known = known_.find(name);
  return known == known_.end() ? "" : known->second.fault.get();
}

std::string Nodes::GpuProduct(const std::string& name) const {
  const auto known = known_.find(name);
  return known == known_.end() ? "" : known->second.gpu_product.get();
}

std::string Nodes::AgentOf(const std::string& name) const {
  const auto known = known_.find(name);
  return known == known_.end() ? "" : known->second.agent.get();
}

void Nodes::Describe(v1::Node& node) const {
  const auto found = known_.find(node.name());
  const auto set = [&node](const char* state, const std::string& message) {
    node.set_state(state);
    node.set_message(message);
  };
  if (found != known_.end()) {
    node.set_pool(found->second.pool.get());
    node.set_agent(found->second.agent.get());
  }
  if (closures_.Has(node.name())) return closures_.Describe(node);
  if (found == known_.end()) return;
  const Known& known = found->second;
  if (!IsReachable(known)) return set("unreachable", sites_.DescribeProblem(known.agent.get()));
  if (!known.fault.get().empty())
    return set("unhealthy", "it has the condition " + known.fault.get());
  if (known.cordoned) return set("cordoned", "");
  if (leaving_.contains(node.name())) return set("leaving", leaving_.at(node.name()));
  if (degraded_.contains(known.pool.get())) return set("degraded", degraded_.at(known.pool.get()));
  if (FindPool(rules_.pools, known.pool.get()) != nullptr) return set("ready", "");
  set("no_pool", fmt::format("pool {} is not in the config", known.pool.get()));
}

void Nodes::Describe(google::protobuf::RepeatedPtrField<v1::Replica>& replicas) const {
  if (sites_.venues().plain()) return;
  for (v1::Replica& replica : replicas) {
    const auto known = known_.find(replica.node());
    if (known == known_.end()) continue;
    replica.set_agent(known->second.agent.get());
    if (known->second.pool.get() != schema::kDefaultPool)
      replica.set_pool(known->second.pool.get());
  }
}

std::vector<PoolNode> Nodes::Members(const std::string& pool) const {
  std::vector<const decltype(known_)::value_type*> entries;
  for (const auto& entry : known_) {
    if (entry.second.pool.get() == pool) entries.push_back(&entry);
  }
  std::ranges::sort(entries, {}, [](const auto* entry) -> auto& { return entry->first; });
  std::vector<PoolNode> members;
  members.reserve(entries.size());
  for (const auto* entry : entries) {
    const auto& [name, node] = *entry;
    members.push_back({.view = scheduler_.FindNode(name).value(),
                       .agent = node.agent.get(),
                       .reachable = IsReachable(node),
                       .ready = IsReady(name, node),
                       .closed = leaving_.contains(name),
                       .last_used = node.last_used});
  }
  return members;
}

bool Nodes::HasReachable(const std::string& pool) const {
  return std::ranges::any_of(known_, [&](const auto& each) {
    return each.second.pool.get() == pool && IsReachable(each.second);
  });
}

bool Nodes::HasAny(const std::string& agent) const {
  return std::ranges::any_of(known_,
                             [&](const auto& each) { return each.second.agent.get() == agent; });
}

void Nodes::Examine(const std::string& name, Known& node) {
  const std::vector<std::string>& faults = rules_.healing.node_conditions;
  const auto found = std::ranges::find_if(faults, [&node](const std::string& fault) {
    return node.conditions.get().contains("," + fault + ",");
  });
  const bool was_healthy = node.fault.get().empty();
  node.fault = found == faults.end() ? "" : *found;
  if (node.fault.get().empty() == was_healthy) return;
  node.lost = false;
  node.patience.reset();
  if (!node.fault.get().empty()) AwaitLoss(name, node);
}

void Nodes::AwaitLoss(const std::string& name, Known& node) {
  const Duration patience = rules_.healing.node_timeout;
  node.patience = loop_.After(patience, [this, name, &node, since = loop_.Now()] {
    // What was last heard of it may be out of date. OnSiteChanged begins again.
    if (!IsReachable(node)) return node.patience.reset();
    if (!sites_.agents().empty() && sites_.SeenSince(node.agent.get()) > since)
      return AwaitLoss(name, node);
    LogWarning("node {} counts as lost: it has the condition {}", name, node.fault.get());
    node.lost = true;
    listener_.on_lost(name, node.fault.get());
  });
}

// Where it stands alone, a problem of the server's own site pauses all, and reservations outlast
// it.
bool Nodes::IsReachable(const Known& node) const {
  return (node.agent.get().empty() && sites_.own_stands_alone()) ||
         sites_.Problem(node.agent.get()).empty();
}

bool Nodes::IsReady(const std::string& name, const Known& node) const {
  return !node.cordoned && node.fault.get().empty() && !closures_.Has(name) && IsReachable(node);
}

bool Nodes::IsOpen(const std::string& name) const {
  const auto known = known_.find(name);
  return known != known_.end() && IsReady(name, known->second) && !leaving_.contains(name) &&
         !degraded_.contains(known->second.pool.get()) &&
         FindPool(rules_.pools, known->second.pool.get()) != nullptr;
}

// A cut link ends leases and breaks gangs, whatever the nodes are like.
bool Nodes::WasBlind(const v1::Attempt& attempt) const {
  const Time start = schema::FromTimestamp(attempt.start_time());
  return std::ranges::any_of(attempt.replicas(), [&](const v1::Replica& replica) {
    return !replica.agent().empty() && sites_.SeenSince(replica.agent()) > start;
  });
}

void Nodes::TellCore(core::Node node, Known& known) {
  known.pool = sites_.PoolOf(known.agent.get(), node.labels);
  sites_.Locate(sites_.VenueOf(known.agent.get(), known.pool.get()), known.agent.get(), node);
  known.gpu_product = node.gpus.empty() ? "" : node.gpus[0];
  node.schedulable = IsOpen(node.name);
  scheduler_.PutNode(node);
}

// This is rare, and so may read nodes back rather than keep a copy of each.
void Nodes::UpdateCore(const std::function<bool(const std::string&, const Known&)>& changed) {
  // In order, since that of the core's changes may decide ties.
  std::set<std::string> names;
  for (const auto& [name, known] : known_) {
    if (changed(name, known)) names.insert(name);
  }
  for (const std::string& name : names) {
    Known& known = known_.at(name);
    core::Node node = scheduler_.FindNode(name).value().node;
    node.labels.erase(kPoolLabel);
    if (known.pool_label) node.labels[kPoolLabel] = *known.pool_label;
    for (const uint16_t device : known.unnamed_gpus) node.gpus[device].clear();
    TellCore(std::move(node), known);
    if (!known.fault.get().empty() && !known.patience && IsReachable(known)) AwaitLoss(name, known);
  }
  listener_.on_change();
}

void Nodes::Judge(const std::string& name) {
  // Whatever keeps it out of use explains its failures, and whoever ends that has dealt with them.
  if (!IsOpen(name)) return suspects_.Forget(name);
  const size_t failures = suspects_.CountFailures(name, loop_.Now());
  if (failures < rules_.healing.quarantine_failures) return;
  const bool is_last = std::ranges::none_of(
      known_, [&](const auto& other) { return other.first != name && IsOpen(other.first); });
  if (is_last) return;
  suspects_.Forget(name);
  closures_.Quarantine(name, failures, known_.size());
}

std::unexpected<Error> Nodes::NoSuchNode(const std::string& name) const {
  std::vector<std::string> names;
  names.reserve(known_.size());
  for (const auto& [known, node] : known_) names.push_back(known);
  return Fail(ErrorCode::kNotFound, "there is no node \"{}\": {}", Printable(name),
              Suggest(name, names, "`berth nodes` lists them"));
}

}  // namespace berth::control
