// What a change of the config, or of the venues, does to the jobs that wait.

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "control/controller.h"
#include "control/nodes/quota_doubts.h"

namespace berth::control {
namespace {

// Whether every job has the same templates under both.
bool HaveSameTemplates(const Rules& one, const Rules& other) {
  const auto same = [](const auto& a, const auto& b) {
    return google::protobuf::util::MessageDifferencer::Equals(a, b);
  };
  return std::ranges::equal(one.templates, other.templates, same) &&
         std::ranges::all_of(one.queues, [&other](const auto& queue) {
           const auto twin = other.queues.find(queue.first);
           return twin == other.queues.end() ||
                  twin->second.own_template == queue.second.own_template;
         });
}

}  // namespace

Result<> Controller::Configure(const v1::Config& config) {
  Rules rules = ToRules(config);
  BERTH_TRY(CheckDrops(rules));
  BERTH_TRY(scheduler_.Configure(rules.policy));
  const bool same_templates = HaveSameTemplates(rules, rules_);
  ReplanForVenues();
  outdated_venues_ = sites_.venues();
  rules_ = std::move(rules);
  sites_.OnRulesChanged();
  prospects_.OnRulesChanged();
  ReplanForVenues();
  for (const JobId id : same_templates ? std::vector<JobId>() : jobs_.Ids()) {
    if (const JobRecord* job = jobs_.Find(id)) Replan(*job);
    jobs_.PackIfMany();
  }
  nodes_.OnRulesChanged();
  pools_.OnRulesChanged();
  if (options_.keeps_records) retention_.Schedule();
  // A pool that buys machines ends the pause of a server whose own site never answered.
  if (nodes_known() || readiness_.Update()) LogQuotaDoubts();
  inspections_.OnSitesChanged();
  workloads_.OnRulesChanged();
  internal::Command command;
  *command.mutable_configure() = config;
  backend_.Send(command);
  RequestPass();
  return {};
}

Result<> Controller::CheckDrops(const Rules& rules) {
  for (const auto& [name, queue] : rules_.queues) {
    if (!rules.queues.contains(name) && jobs_.HasJobsIn(name)) {
      return InField<void>(
          "queues",
          Fail(ErrorCode::kRefused,
               "queue {} has unfinished jobs: move or cancel them, then remove it", name));
    }
  }
  const auto is_kept = [&rules](std::string_view pool) {
    return FindPool(rules.pools, pool) != nullptr;
  };
  if (std::ranges::all_of(rules_.pools, is_kept, &PoolRules::name)) return {};
  for (const JobId id : jobs_.Ids()) {
    jobs_.PackIfMany();
    const JobRecord* job = jobs_.Find(id);
    if (job == nullptr) continue;
    const std::string& pool = job->definition.spec().pool();
    if (FindPool(rules_.pools, pool) == nullptr || is_kept(pool)) continue;
    return Refuse(
        "pools",
        "unfinished jobs such as {} name pool {}: let them end or cancel them, then remove it",
        job->Name(), pool);
  }
  return {};
}

// Only the jobs whose bars have changed, since the others keep their reservations.
void Controller::ReplanForVenues() {
  const std::optional<Venues> before = std::exchange(outdated_venues_, std::nullopt);
  if (!before || before->BarsLike(sites_.venues())) return;
  for (const JobId id : jobs_.Ids()) {
    jobs_.PackIfMany();
    const JobRecord* job = jobs_.Find(id);
    if (job == nullptr || job->state() != v1::Job::queued) continue;
    if (RequestUnder(*before, *job).roles == RequestFor(*job).roles) continue;
    Dequeue(id);
    Enqueue(*job);
  }
}

void Controller::LogQuotaDoubts() {
  const auto may_grow = [this](const PoolRules& pool) {
    return pool.sized() || sites_.AwaitsAgents(pool);
  };
  if (!sites_.agents().empty() || std::ranges::any_of(rules_.pools, may_grow)) return;
  for (const std::string& doubt : QuotaDoubts(rules_.policy, scheduler_)) LogWarning("{}", doubt);
}

}  // namespace berth::control
