#include "control/attempts/siting.h"

#include <algorithm>

namespace berth::control {
namespace {

// Whoever has an agent's machine can read all that is sent to it.
void WithholdFromMachine(internal::Start& start) {
  start.clear_namespace_();
  start.clear_pull_secrets();
  for (internal::Start::Role& role : *start.mutable_roles()) role.clear_templates();
  if (!start.has_submitter()) return;
  auto& env = *start.mutable_submitter()->mutable_env();
  const auto is_token = [](const std::string& entry) { return entry.starts_with("BERTH_TOKEN="); };
  for (auto each = env.begin(); each != env.end();) {
    each = is_token(*each) ? env.erase(each) : std::next(each);
  }
}

}  // namespace

void RecordSiting(const Rules& rules, const Sites& sites, MasterPorts& ports, JobRecord& job) {
  job.status.clear_siting();
  const auto& replicas = job.attempt().replicas();
  const auto first = sites.agents().find(replicas[0].agent());
  if (first == sites.agents().end()) return;
  const internal::Site& site = first->second.site;
  internal::Siting& siting = *job.status.mutable_siting();
  siting.set_kind(site.kind());
  const PoolRules* pool = FindPool(rules.pools, site.pool());
  siting.set_leased(pool != nullptr && pool->leased);
  if (std::ranges::count(replicas, site.agent(), &v1::Replica::agent) == replicas.size()) return;
  siting.set_master_port(ports.Take(job.id, MeetingPorts(job)));
  for (const v1::Replica& replica : replicas) {
    const auto known = sites.agents().find(replica.agent());
    if (known == sites.agents().end()) continue;
    (*siting.mutable_addresses())[replica.agent()] = known->second.site.address();
  }
}

void FitToSite(internal::Site::Kind kind, internal::Start& start) {
  if (kind != internal::Site::MACHINE) {
    start.clear_submitter();
    start.clear_uid();
  }
  for (internal::Start::Role& role : *start.mutable_roles()) {
    if (kind == internal::Site::WORKER) role.mutable_spec()->clear_image();
    if (role.spec().node_selector().empty()) continue;
    // A kubelet would look for these among its node's own labels.
    for (const char* label : {kPoolLabel, kAgentLabel}) {
      role.mutable_spec()->mutable_node_selector()->erase(label);
    }
  }
}

void ApplySiting(const Sites& sites, const JobRecord& job, internal::Start& start) {
  if (!job.status.has_siting()) return FitToSite(sites.VenueOf("", "").kind, start);
  const internal::Siting& siting = job.status.siting();
  FitToSite(siting.kind(), start);
  if (siting.kind() != internal::Site::CLUSTER) WithholdFromMachine(start);
  // The agent finds the owner's account by name.
  start.clear_uid();
  start.set_leased(siting.leased());
  start.set_master_port(siting.master_port());
  for (int i = 0; i < start.replicas_size(); ++i) {
    internal::Start::Replica& replica = *start.mutable_replicas(i);
    replica.set_agent(job.attempt().replicas(i).agent());
    const auto address = siting.addresses().find(replica.agent());
    if (address != siting.addresses().end()) replica.set_address(address->second);
  }
}

std::string DescribeBlindness(const Sites& sites, const JobRecord& job) {
  if (!job.active() || !job.status.has_siting()) return "";
  for (const v1::Replica& replica : job.attempt().replicas()) {
    const std::string& agent = replica.agent();
    if (replica.state() == v1::Replica::ended || sites.Problem(agent).empty()) continue;
    return fmt::format(
        "{}, so {} until that ends, or until {}", sites.DescribeProblem(agent),
        job.state() == v1::Job::stopping ? "it cannot be stopped" : "there is no news of it",
        job.status.siting().leased() ? "its lease runs out"
                                     : fmt::format("`berth agents remove {}` gives it up", agent));
  }
  return "";
}

}  // namespace berth::control
