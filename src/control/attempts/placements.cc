#include "control/attempts/placements.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/check.h"
#include "schema/timestamps.h"

namespace berth::control {

namespace {

constexpr size_t kGangSecretBytes = 32;

const internal::Pod& PodOf(const internal::JobDefinition& definition, int role, uint32_t rank) {
  return definition.workload().roles(role).pods().at(static_cast<int>(rank));
}

}  // namespace

Replicas ToReplicas(const internal::JobDefinition& definition,
                    const std::vector<core::Placement>& placements) {
  Replicas replicas;
  auto placement = placements.begin();
  for (int i = 0; i < definition.roles_size(); ++i) {
    const v1::Role& role = definition.spec().roles(i);
    for (uint32_t rank = 0; rank < role.replicas(); ++rank, ++placement) {
      BERTH_CHECK(placement != placements.end());
      v1::Replica& replica = *replicas.Add();
      replica.set_role(role.name());
      replica.set_rank(rank);
      replica.set_node(placement->node);
      if (definition.has_workload()) replica.set_pod(PodOf(definition, i, rank).name());
      for (const int device : placement->devices) replica.add_devices(device);
    }
  }
  return replicas;
}

std::vector<core::AdoptedReplica> ToAdopted(const JobRecord& job) {
  std::vector<core::AdoptedReplica> adopted;
  for (const v1::Replica& replica : job.attempt().replicas()) {
    adopted.push_back({{replica.node(), {replica.devices().begin(), replica.devices().end()}},
                       replica.state() == v1::Replica::ended});
  }
  return adopted;
}

void DrawGangSecret(JobRecord& job) {
  job.status.clear_gang_secret();
  if (std::ranges::none_of(job.definition.spec().roles(), &v1::Role::mpi)) return;
  std::string& secret = *job.status.mutable_gang_secret();
  secret.resize(kGangSecretBytes);
  arc4random_buf(secret.data(), secret.size());
}

internal::AttemptKey KeyOf(const JobRecord& job) {
  internal::AttemptKey key;
  key.set_job(job.id);
  key.set_attempt(job.attempt().number());
  return key;
}

internal::Start ToInspection(const JobRecord& job) {
  const internal::JobDefinition& definition = job.definition;
  const v1::JobSpec& spec = definition.spec();
  internal::Start start;
  start.mutable_key()->set_job(job.id);
  start.set_job_name(spec.name());
  start.set_owner(definition.owner());
  start.set_bridge(definition.bridge());
  start.set_queue(spec.queue());
  start.set_workload(definition.workload().key());
  start.set_stdin(spec.stdin());
  start.set_tty(spec.tty());
  if (definition.has_uid()) start.set_uid(definition.uid());
  if (definition.has_submitter()) *start.mutable_submitter() = definition.submitter();
  if (spec.has_slurm()) *start.mutable_slurm() = spec.slurm();
  if (job.is_task()) *start.mutable_task() = definition.task();
  if (spec.has_upload()) {
    start.mutable_upload()->set_owner(definition.owner());
    start.mutable_upload()->set_id(spec.upload());
    start.mutable_upload()->set_size(definition.upload_size());
  }
  for (int i = 0; i < definition.roles_size(); ++i) {
    const internal::JobDefinition::Needs& needs = definition.roles(i);
    internal::Start::Role& role = *start.add_roles();
    *role.mutable_spec() = spec.roles(i);
    if (!needs.image().empty()) role.mutable_spec()->set_image(needs.image());
    *role.mutable_request() = needs.request();
    *role.mutable_limits() = needs.limits();
    *role.mutable_planned() = job.Held(i);
    role.set_shm_bytes(needs.shm_bytes());
  }
  return start;
}

internal::Start ToStart(const JobRecord& job) {
  const internal::JobDefinition& definition = job.definition;
  internal::Start start = ToInspection(job);
  *start.mutable_key() = KeyOf(job);
  start.set_start_micros(
      schema::FromTimestamp(job.attempt().start_time()).time_since_epoch().count());
  start.set_deadline_micros(job.deadline().value_or(Time()).time_since_epoch().count());
  start.set_gang_secret(job.status.gang_secret());
  start.set_stopping(job.state() == v1::Job::stopping);
  for (int i = 0; i < job.attempt().replicas_size(); ++i) {
    const v1::Replica& recorded = job.attempt().replicas(i);
    internal::Start::Replica& replica = *start.add_replicas();
    const int role = job.RoleIndex(recorded.role());
    replica.set_role(role);
    if (definition.has_workload())
      *replica.mutable_pod() = PodOf(definition, role, recorded.rank());
    replica.set_rank(recorded.rank());
    replica.set_node(recorded.node());
    *replica.mutable_devices() = recorded.devices();
    replica.set_state(recorded.state());
    replica.set_output_cursor(job.status.output_cursors(i));
  }
  return start;
}

std::string DescribeNodes(const Replicas& replicas) {
  const std::string& first = replicas[0].node();
  std::set<std::string_view> others;
  for (const v1::Replica& replica : replicas) {
    if (replica.node() != first) others.insert(replica.node());
  }
  if (others.empty()) return first;
  if (others.size() == 1) return fmt::format("{} and {}", first, *others.begin());
  return fmt::format("{} and {} other nodes", first, others.size());
}

}  // namespace berth::control
