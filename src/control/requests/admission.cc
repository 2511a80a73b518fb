#include "control/requests/admission.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "control/controller.h"
#include "control/explain/obstacles.h"
#include "control/explain/pool_chances.h"
#include "control/grants.h"
#include "control/notify_rules.h"
#include "control/pools/venue_check.h"
#include "control/requests/queue_entry.h"
#include "control/requests/whole_nodes.h"
#include "schema/config_rules.h"
#include "schema/indices.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

internal::JobDefinition::Needs StatedNeeds(const schema::RoleAmounts& stated) {
  internal::JobDefinition::Needs needs;
  needs.set_shm_bytes(stated.shm_bytes);
  needs.mutable_limits()->insert(stated.limits.begin(), stated.limits.end());
  needs.mutable_request()->set_gpu_milli(stated.gpu_milli);
  needs.mutable_request()->mutable_resources()->insert(stated.requests.begin(),
                                                       stated.requests.end());
  return needs;
}

Result<> CheckPoolExists(const Rules& rules, const v1::JobSpec& spec) {
  if (!spec.has_pool() || FindPool(rules.pools, spec.pool()) != nullptr) return {};
  std::vector<std::string> names(rules.pools.size());
  std::ranges::transform(rules.pools, names.begin(), &PoolRules::name);
  return Refuse("pool", "there is no pool \"{}\": {}", spec.pool(),
                Suggest(spec.pool(), names, "choose " + Enumerate(names, "or")));
}

// The queue's image is of no use to a job whose pools run only processes.
bool WantsDefaultImage(const Sites& sites, const internal::JobDefinition& job) {
  bool has_venue = false;
  for (const Venue& venue : sites.Live()) {
    if (sites.venues().FindBar(venue.pool, job)) continue;
    if (venue.runs_images) return !job.room_only();
    has_venue = true;
  }
  return !has_venue;
}

Result<> ApplyCourse(const schema::Course& course, JobId last_job,
                     internal::JobDefinition& definition) {
  for (const auto& [job, on, index] : course.dependencies) {
    if (job > last_job) return Refuse("after", "there is no job {}: `berth ls` lists jobs", job);
    internal::Dependency& dependency = *definition.add_dependencies();
    dependency.set_job(job);
    if (index) dependency.set_index(*index);
    if (on == schema::Dependency::On::kFailure) dependency.set_on(internal::Dependency::FAILURE);
    if (on == schema::Dependency::On::kAny) dependency.set_on(internal::Dependency::ANY);
  }
  definition.set_stall_timeout_micros(course.stall_timeout.count());
  definition.set_start_timeout_micros(course.start_timeout.count());
  definition.set_warn_signal(course.warn_signal);
  definition.set_warn_before_micros(course.warn_before.count());
  return {};
}

Result<> ApplyUpload(const UploadSizes& uploads, internal::JobDefinition& definition) {
  const v1::JobSpec& spec = definition.spec();
  if (!spec.has_upload() && !spec.has_sync()) return {};
  const auto found = uploads.find(spec.upload());
  if (found == uploads.end()) {
    return Refuse(spec.has_upload() ? "upload" : "sync",
                  "the server does not have this folder: `berth submit` sends it, and other "
                  "clients put it to /v1/uploads whole and name it as upload");
  }
  definition.set_upload_size(found->second);
  return {};
}

}  // namespace

uint64_t CountTasks(const v1::JobSpec& admitted) {
  if (!admitted.has_array()) return 1;
  return schema::CountOf(schema::ParseArray(admitted.array()).value().indices);
}

Admission::Admission(Controller& controller, bool observes, const ServiceOptions& options)
    : controller_(controller),
      rules_(controller.rules()),
      sites_(controller.sites()),
      scheduler_(controller.scheduler()),
      observes_(observes),
      options_(options) {}

Result<JobRecord> Admission::Admit(const v1::JobSpec& given, const Occasion& occasion) const {
  if (observes_) {
    return Fail(ErrorCode::kRefused,
                "this server only observes its cluster, and runs no jobs: start it without "
                "--observe, or submit to another");
  }
  BERTH_ASSIGN(schema::CheckedJob checked, schema::CheckJob(given));
  JobRecord job;
  internal::JobDefinition& definition = job.definition;
  definition.set_owner(occasion.owner.name);
  definition.set_bridge(occasion.owner.bridge);
  definition.set_room_only(occasion.owner.room_only);
  definition.set_by_server_user(occasion.owner.uid == options_.server_uid);
  definition.set_submit_micros(occasion.now.time_since_epoch().count());
  v1::JobSpec& spec = *definition.mutable_spec() = std::move(checked.spec);
  if (spec.queue().empty()) {
    BERTH_ASSIGN(*spec.mutable_queue(), ChooseQueue(occasion.owner, rules_));
  }
  BERTH_ASSIGN(const QueueRules* queue,
               EnterQueue(occasion.owner, definition.owner(), spec.queue(), rules_));
  BERTH_TRY(ApplyPriorityCap(*queue, definition));
  BERTH_TRY(CheckPoolExists(rules_, spec));
  BERTH_TRY(CheckNotify(rules_, spec));
  BERTH_TRY(ApplyTimeLimit(checked.time_limit, *queue, definition));
  BERTH_TRY(ApplyCourse(checked.course, occasion.last_job, definition));
  if (occasion.uploads != nullptr) BERTH_TRY(ApplyUpload(*occasion.uploads, definition));
  const Result<> account =
      sites_.has_own_machine() ? ChooseAccount(occasion.owner, definition) : Result<>();
  definition.set_no_local_account(!account);

  for (int i = 0; i < spec.roles_size(); ++i) {
    v1::Role& role = *spec.mutable_roles(i);
    if (role.image().empty() && !queue->default_image.empty() &&
        WantsDefaultImage(sites_, definition)) {
      role.set_image(queue->default_image);
    }
    *definition.add_roles() = StatedNeeds(checked.roles[i]);
    Result<> runnable = CheckRunnable(definition, account);
    if (runnable) runnable = CheckGrants(rules_, spec.queue(), role);
    if (!runnable) {
      std::string& field = runnable.error().field;
      if (!field.empty()) field = schema::RoleField(given, i, field);
      return std::unexpected(runnable.error());
    }
    controller_.default_needs().Add(*queue, i, definition);
    // A process starts at once or fails, so only containers need a bound by default.
    if (!role.image().empty() && !spec.has_start_timeout()) {
      definition.set_start_timeout_micros(rules_.healing.start_timeout.count());
    }
  }
  const bool may_run_on_machine = sites_.has_own_machine() || !sites_.venues().plain();
  if (may_run_on_machine && occasion.submitter.ByteSizeLong() > 0) {
    v1::Submitter& submitter = *definition.mutable_submitter() = occasion.submitter;
    // A shell's variables hold secrets, and no container gets them.
    const auto has_image = [](const v1::Role& role) { return !role.image().empty(); };
    if (std::ranges::all_of(spec.roles(), has_image)) submitter.clear_env();
  }
  AskForWholeNodes(controller_, job);
  BERTH_TRY(CheckFeasible(job));
  return job;
}

Result<internal::JobDefinition> Admission::Amend(const Principal& caller, const JobRecord& job,
                                                 const v1::UpdateJobRequest& changes) const {
  if (!changes.has_priority() && !changes.has_time() && !changes.has_queue()) {
    return Invalid("there is nothing to change: give a priority, a time or a queue");
  }
  if (job.definition.has_workload()) {
    return Fail(ErrorCode::kRefused,
                "job {} stands for pods in namespace {}, and follows them: change those instead",
                job.id, job.definition.workload().namespace_());
  }
  JobRecord changed = job;
  v1::JobSpec& spec = *changed.definition.mutable_spec();
  if (changes.has_priority()) spec.set_priority(changes.priority());
  if (changes.has_queue() && changes.queue() != spec.queue()) changed.status.clear_admitted();
  if (changes.has_queue()) {
    spec.set_queue(changes.queue());
    BERTH_TRY(CheckNotify(rules_, spec));
  }
  std::optional<Duration> limit = job.time_limit();
  if (changes.has_time()) {
    spec.set_time(changes.time());
    BERTH_ASSIGN(const schema::CheckedJob checked, schema::CheckJob(spec));
    limit = checked.time_limit;
  }
  if (changes.has_time() || changes.has_queue()) {
    BERTH_ASSIGN(const QueueRules* queue,
                 EnterQueue(caller, job.definition.owner(), spec.queue(), rules_));
    BERTH_TRY(ApplyTimeLimit(limit, *queue, changed.definition));
  }
  if (const auto queue = rules_.queues.find(spec.queue()); queue != rules_.queues.end()) {
    if (changes.has_priority()) BERTH_TRY(CheckPriority(spec, queue->second));
    if (changes.has_queue()) BERTH_TRY(ApplyPriorityCap(queue->second, changed.definition));
  }
  if (changes.has_queue() && !job.active()) {
    BERTH_TRY(CheckGrants(rules_, changed));
    BERTH_TRY(CheckFeasible(changed));
  }
  return std::move(changed.definition);
}

Result<> Admission::Readmit(const JobRecord& job, const Principal& caller) const {
  const v1::JobSpec& spec = job.definition.spec();
  Result<const QueueRules*> queue =
      EnterQueue(caller, job.definition.owner(), spec.queue(), rules_);
  if (!queue) return Fail(queue.error().code, "{}", queue.error().message);
  if (!CheckPriority(spec, **queue)) {
    return Fail(ErrorCode::kRefused,
                "job {} has priority {}, and queue {} now allows at most {}: submit it anew",
                job.Name(), spec.priority(), spec.queue(), *(*queue)->max_priority);
  }
  BERTH_TRY(CheckGrants(rules_, job));
  BERTH_TRY(CheckPoolExists(rules_, job.definition.spec()));
  if (!sites_.has_own_machine() || job.definition.no_local_account()) return {};
  if (options_.tenancy == Tenancy::kShared) return CheckHasAccount(job);
  internal::JobDefinition unused;
  return ChooseAccount(caller, unused);
}

Result<> Admission::CheckRoomToWait(const std::string& owner, uint64_t more) const {
  constexpr unsigned kSecondsToDrain = 60;
  if (more == 0) return {};
  BERTH_TRY(controller_.jobs().journal().CheckRoomForNewWork());
  const uint64_t waiting = controller_.jobs().WaitingOf(owner);
  if (waiting + more <= rules_.most_waiting) return {};
  std::unexpected<Error> refusal = Fail(
      ErrorCode::kExhausted,
      "{} has {} waiting, and {} more would pass the limit of {}: let some start, cancel some, or "
      "ask an operator to raise limits.waitingJobsPerUser",
      owner, Count(static_cast<int64_t>(waiting), "job"), more, rules_.most_waiting);
  if (more <= rules_.most_waiting) refusal.error().retry_after_seconds = kSecondsToDrain;
  return refusal;
}

std::vector<std::string> Admission::Remarks(const JobRecord& job) const {
  std::vector<std::string> remarks;
  if (const auto& excluded = job.definition.spec().exclude(); !excluded.empty()) {
    std::set<std::string> unknown(excluded.begin(), excluded.end());
    for (const core::NodeView& view : scheduler_.Nodes()) unknown.erase(view.node.name);
    for (const std::string& name : unknown) {
      remarks.push_back(fmt::format("It excludes {}, but there is no such node now.", name));
    }
  }
  core::Request request = controller_.RequestFor(job);
  if (const auto obstacle = scheduler_.CheckFeasible(request)) {
    const PoolWait pools = FindPoolWait(controller_, job, *obstacle);
    remarks.push_back(pools.reason.empty()
                          ? "It cannot start as things stand. " + DescribeObstacle(job, *obstacle)
                          : "It waits for nodes." + pools.remarks);
    return remarks;
  }
  std::set<std::string> preferred = {request.topology.preferred};
  for (const core::Role& role : request.roles) preferred.insert(role.topology.preferred);
  preferred.erase("");
  for (const std::string& level : preferred) {
    request.topology = {.required = level};
    const auto obstacle = scheduler_.CheckFeasible(request);
    if (obstacle && obstacle->cause == core::Cause::kUnknownLevel) {
      remarks.push_back("Its preferred topology has no effect. " +
                        DescribeObstacle(job, *obstacle));
    }
  }
  return remarks;
}

Result<> Admission::ChooseAccount(const Principal& owner,
                                  internal::JobDefinition& definition) const {
  if (options_.tenancy == Tenancy::kSingleUser) return {};
  if (options_.tenancy == Tenancy::kPrivate) {
    if (owner.uid == options_.server_uid) return {};
    return Fail(ErrorCode::kDenied,
                "this server runs only its own user's jobs, and not {}'s: start it with --shared "
                "to run each job as its owner, or with --single-user to run all as its own user",
                owner.name);
  }
  if (!owner.uid) {
    return Fail(ErrorCode::kDenied,
                "{} has no account on the server's machine for the job to run as: ask for one",
                owner.name);
  }
  if (*owner.uid == 0 || *owner.uid == options_.server_uid) {
    return Fail(
        ErrorCode::kDenied,
        "a shared server runs no job as root or as its own user: submit from another account");
  }
  definition.set_uid(*owner.uid);
  return {};
}

Result<> Admission::CheckRunnable(const internal::JobDefinition& definition,
                                  const Result<>& account) const {
  const int index = definition.roles_size() - 1;
  const v1::Role& role = definition.spec().roles(index);
  const auto has_equals = [](const std::string& choice) { return choice.contains('|'); };
  if (role.gpu_type_size() > 1 && std::ranges::any_of(role.gpu_type(), has_equals)) {
    return Refuse("gpuType",
                  "give types in order of preference (a,b) or as equals (a|b), not both");
  }
  Result<> taken = CheckSomeVenueTakes(rules_, sites_, definition, index);
  // That has more to say, where there is only the server's own machine.
  const bool is_denied = !taken && taken.error().code == ErrorCode::kDenied;
  return is_denied && !account && sites_.agents().empty() ? account : taken;
}

// Work over a quota is not refused: it waits for the operator to raise that.
Result<> Admission::CheckFeasible(const JobRecord& job) const {
  if (job.definition.spec().wait_for_nodes()) return {};
  const core::Request request = controller_.RequestFor(job);
  const std::optional<core::Obstacle> obstacle = scheduler_.CheckFeasible(request);
  if (!obstacle || IsQuota(obstacle->cause) || !ChancesOf(controller_, job, request).empty())
    return {};
  std::string cause = DescribeObstacle(job, *obstacle);
  for (const PoolRules& pool : rules_.pools) {
    if (pool.sized() && sites_.venues().Takes(sites_.ProspectiveVenue(pool), job.definition)) {
      cause += " " + DescribeGrowth(pool);
    } else if (sites_.AwaitsAgents(pool) && !sites_.venues().FindBar(pool.name, job.definition) &&
               pool.name != schema::kDefaultPool) {
      cause += fmt::format(" No agent has joined pool {0} yet; with --pool {0} it waits for one.",
                           pool.name);
    }
  }
  return Fail(ErrorCode::kRefused,
              "the job could never start. {} Change the request, or give --wait-for-nodes to "
              "queue it all the same.",
              cause);
}

}  // namespace berth::control
