#include "control/jobs/inspections.h"

#include <algorithm>
#include <utility>

#include "control/attempts/placements.h"
#include "control/attempts/siting.h"
#include "control/controller.h"
#include "control/explain/pool_chances.h"
#include "control/grants.h"

namespace berth::control {
namespace {

constexpr std::string_view kRefusalPrefix = "refusal/";

std::string RefusalSetting(JobId job, const std::string& cluster) {
  return fmt::format("{}{}/{}", kRefusalPrefix, job, cluster);
}

}  // namespace

Result<> Inspections::Restore(const StoredState& stored) {
  for (const auto& [name, bytes] : stored.settings) {
    if (!name.starts_with(kRefusalPrefix)) continue;
    internal::Inspected refusal;
    if (!refusal.ParseFromString(bytes)) {
      return Fail(ErrorCode::kInternal,
                  "the record {} is damaged: restore the database from a backup", name);
    }
    refusals_[refusal.job()][name.substr(name.rfind('/') + 1)] = refusal;
  }
  return {};
}

bool Inspections::IsNeeded(const JobRecord& job) const {
  const Sites& sites = controller_.sites();
  if (job.definition.room_only()) return false;
  return std::ranges::any_of(sites.Live(), [&](const Venue& venue) {
    return venue.is_cluster() &&
           (sites.venues().plain() || sites.venues().Takes(venue, job.definition));
  });
}

bool Inspections::IsNeededAgain(const JobRecord& job) const {
  return !controller_.sites().venues().plain() && !job.status.warnings().empty() && IsNeeded(job);
}

void Inspections::Ask(JobId id) {
  asked_.erase(id);
  const JobRecord* job = controller_.jobs().Find(id);
  if (job == nullptr || !job->status.uninspected()) return;
  const bool is_plain = controller_.sites().venues().plain() && IsNeeded(*job);
  const std::optional<std::string> cluster = is_plain ? "" : ChooseCluster(*job);
  if (!cluster && controller_.nodes_known()) return GiveUp(id);
  asked_[id] = cluster;
  if (!cluster) return;
  internal::Command command;
  internal::Start& start = *command.mutable_inspect() = ToInspection(*job);
  Equip(controller_.rules(), *job, start);
  FitToSite(internal::Site::CLUSTER, start);
  start.set_agent(*cluster);
  backend_.Send(command);
}

void Inspections::OnSitesChanged() {
  const Sites& sites = controller_.sites();
  std::vector<JobId> stranded;
  for (const auto& [id, cluster] : asked_) {
    if (!cluster || (!sites.venues().plain() && !sites.Problem(*cluster).empty())) {
      stranded.push_back(id);
    }
  }
  for (const JobId id : stranded) {
    Ask(id);
    controller_.jobs().PackIfMany();
  }
}

void Inspections::OnInspected(const internal::Inspected& inspected) {
  const auto asked = asked_.extract(inspected.job());
  if (!asked || !asked.mapped()) return Conclude(inspected);
  if (inspected.reason().empty() || controller_.sites().venues().plain()) {
    return Conclude(inspected);
  }
  OnRefusal(*controller_.jobs().Find(inspected.job()), *asked.mapped(), inspected);
}

void Inspections::Forget(JobId id) {
  asked_.erase(id);
  for (const auto& [cluster, refusal] : RefusalsOf(id)) {
    controller_.jobs().journal().Changes().settings[RefusalSetting(id, cluster)] = std::nullopt;
  }
  refusals_.erase(id);
}

void Inspections::Confine(const Venues& venues, const JobRecord& job,
                          core::Request& request) const {
  const JobId id = job.is_task() ? job.definition.task().array() : job.id;
  for (const auto& [cluster, refusal] : RefusalsOf(id)) venues.KeepOffCluster(cluster, request);
}

const Inspections::Refusals& Inspections::RefusalsOf(JobId id) const {
  static const Refusals none;
  const auto found = refusals_.find(id);
  return found == refusals_.end() ? none : found->second;
}

// Of the working clusters that take the job and have not refused it: one that could hold it, and
// then by its pool's priority.
std::optional<std::string> Inspections::ChooseCluster(const JobRecord& job) const {
  const Sites& sites = controller_.sites();
  std::optional<std::string> best;
  std::pair<bool, int> best_merit;
  for (const Venue& venue : sites.Live()) {
    if (!venue.is_cluster() || !sites.Problem(venue.cluster).empty() ||
        RefusalsOf(job.id).contains(venue.cluster) ||
        !sites.venues().Takes(venue, job.definition)) {
      continue;
    }
    core::Request there = controller_.RequestFor(job);
    sites.venues().KeepTo([&venue](const Venue& other) { return other == venue; }, there);
    const std::pair<bool, int> merit(controller_.scheduler().CouldHold(there),
                                     FindPool(controller_.rules().pools, venue.pool)->rank);
    if (best && merit <= best_merit) continue;
    best = venue.cluster;
    best_merit = merit;
  }
  return best;
}

void Inspections::OnRefusal(const JobRecord& job, const std::string& cluster,
                            internal::Inspected refusal) {
  refusal.set_message(fmt::format(
      "{} refused it: {}", cluster.empty() ? "the server's own cluster" : "cluster " + cluster,
      refusal.message()));
  controller_.jobs().journal().Changes().settings[RefusalSetting(job.id, cluster)] =
      refusal.SerializeAsString();
  refusals_[job.id][cluster] = refusal;
  const core::Request request = controller_.RequestFor(job);
  if (controller_.scheduler().CouldHold(request) || !ChancesOf(controller_, job, request).empty()) {
    return Ask(job.id);
  }
  Conclude(std::move(refusal));
}

void Inspections::GiveUp(JobId id) {
  const Refusals& refusals = RefusalsOf(id);
  // Most likely it is mistyped, and a machine would only take longer to find that out.
  for (const auto& [cluster, refusal] : refusals) {
    if (refusal.reason() == "image_refused") return Conclude(refusal);
  }
  internal::Inspected unchecked;
  unchecked.set_job(id);
  if (refusals.empty()) {
    unchecked.add_warnings(
        "its images and pods were not checked: no cluster that could run it was connected");
  }
  Conclude(std::move(unchecked));
}

void Inspections::Conclude(internal::Inspected answer) {
  for (const auto& [cluster, refusal] : RefusalsOf(answer.job())) {
    if (refusal.message() != answer.message()) answer.add_warnings(refusal.message());
  }
  controller_.prerequisites().OnInspected(answer);
}

}  // namespace berth::control
