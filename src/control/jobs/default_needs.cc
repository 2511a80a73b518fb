#include "control/jobs/default_needs.h"

#include <algorithm>
#include <utility>

#include "base/quantity.h"
#include "control/controller.h"
#include "control/to_core.h"

namespace berth::control {
namespace {

// The least of a replica's shares of the nodes that could hold it, present or to come.
std::map<std::string, int64_t> LeastShare(Controller& controller, const core::Role& role,
                                          const std::string& queue) {
  std::map<std::string, int64_t> least;
  const auto consider = [&least](const std::optional<core::Amounts>& share) {
    for (const auto& [resource, amount] : share.value_or(core::Amounts())) {
      int64_t& known = least.try_emplace(resource, amount).first->second;
      known = std::min(known, amount);
    }
  };
  consider(controller.scheduler().ProportionalShare(role, queue));
  for (const PoolRules& pool : controller.rules().pools) {
    if (pool.sized()) consider(controller.prospects().ProportionalShare(pool, role, queue));
  }
  return least;
}

}  // namespace

bool DefaultNeeds::Add(const QueueRules& queue, int role, internal::JobDefinition& job) {
  internal::JobDefinition::Needs& needs = *job.mutable_roles(role);
  std::map<std::string, int64_t> share;
  if (needs.request().gpu_milli() > 0) {
    core::Role replica = ToCore(job.spec().roles(role), needs.request());
    controller_.sites().venues().Confine(job, role, replica);
    share = LeastShare(controller_, replica, job.spec().queue());
  }
  // In order of precedence, since an insertion never overwrites.
  std::map<std::string, int64_t> defaults = queue.default_requests;
  defaults.insert(share.begin(), share.end());
  defaults.emplace(kCpu, kMilli);
  for (const auto& [resource, limit] : needs.limits()) {
    int64_t& request = defaults.emplace(resource, limit).first->second;
    request = std::min(request, limit);
  }
  needs.mutable_request()->mutable_resources()->insert(defaults.begin(), defaults.end());
  return !share.empty();
}

void DefaultNeeds::Watch(const JobRecord& job) {
  if (job.definition.has_workload()) return;
  for (int role = 0; role < job.definition.roles_size(); ++role) {
    if (LacksShare(job, role)) unshared_.insert(job.id);
  }
}

void DefaultNeeds::BeforePass() {
  if (!std::exchange(has_new_nodes_, false)) return;
  for (const JobId id : std::set(unshared_)) {
    controller_.jobs().PackIfMany();
    JobRecord* job = controller_.jobs().Find(id);
    if (job == nullptr || job->active() || Share(*job)) unshared_.erase(id);
  }
}

// It has only what a role gets when all else fails: no memory, or one CPU.
bool DefaultNeeds::LacksShare(const JobRecord& job, int role) const {
  const internal::Demand& request = job.definition.roles(role).request();
  if (request.gpu_milli() == 0) return false;
  const auto queue = controller_.rules().queues.find(job.definition.spec().queue());
  if (queue == controller_.rules().queues.end()) return false;
  const std::string cpu(kCpu);
  return !request.resources().contains(std::string(kMemory)) ||
         (!job.definition.spec().roles(role).has_cpu() &&
          !queue->second.default_requests.contains(cpu) && request.resources().at(cpu) == kMilli);
}

bool DefaultNeeds::Share(JobRecord& job) {
  internal::JobDefinition shared = job.definition;
  bool changed = false;
  for (int role = 0; role < shared.roles_size(); ++role) {
    if (!LacksShare(job, role)) continue;
    internal::Demand& request = *shared.mutable_roles(role)->mutable_request();
    if (!shared.spec().roles(role).has_cpu()) request.mutable_resources()->erase(std::string(kCpu));
    if (!Add(controller_.rules().queues.at(shared.spec().queue()), role, shared)) return false;
    const v1::Role& spec = shared.spec().roles(role);
    changed |= ToCore(spec, request) != ToCore(spec, job.definition.roles(role).request());
  }
  if (!changed) return true;
  job.definition = std::move(shared);
  // That was the size of its pods with the old amounts.
  job.status.clear_admitted();
  controller_.jobs().SaveDefinition(job);
  controller_.Replan(job);
  return true;
}

}  // namespace berth::control
