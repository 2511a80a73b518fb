#include "control/pools/venues.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::control {
namespace {

using internal::JobDefinition;
using internal::Site;
using Stage = Bar::Stage;

// NVIDIA's container runtime obeys it.
constexpr const char* kGpuGrant = "NVIDIA_VISIBLE_DEVICES";

Bar SiteBar(std::string field, std::string cause, std::string remedy) {
  return {Stage::kSite, std::move(field), std::move(cause), std::move(remedy)};
}

// Pods have no field for a pool, and name one by selecting its nodes.
bool NamesPool(const JobDefinition& job, const PoolRules& pool) {
  if (!job.has_workload()) return job.spec().pool() == pool.name;
  const auto selects = [&pool](const internal::Workload::Role& role) {
    const auto& selector = role.rules().node_selector();
    return std::ranges::all_of(pool.node_selector, [&selector](const auto& label) {
      return selector.contains(label.first) && selector.at(label.first) == label.second;
    });
  };
  return !pool.node_selector.empty() && std::ranges::all_of(job.workload().roles(), selects);
}

const char* FieldWithRawBytes(const v1::Role& role) {
  const auto has_raw_bytes = [](const std::string& text) { return RestoreRawBytes(text) != text; };
  if (std::ranges::any_of(role.command(), has_raw_bytes)) return "command";
  if (std::ranges::any_of(role.args(), has_raw_bytes)) return "args";
  for (const auto& [name, value] : role.env()) {
    if (has_raw_bytes(value)) return "env";
  }
  return nullptr;
}

std::optional<Bar> FindContainerBar(const v1::JobSpec& spec, const v1::Role& role) {
  const bool synced = spec.has_sync() || spec.has_upload();
  if (!synced && !role.workdir().empty() && !role.workdir().starts_with('/')) {
    return SiteBar("workdir", "runs it in a container, with no current folder to start from",
                   "begin it with /");
  }
  if (role.env().contains(kGpuGrant) || role.secret_env().contains(kGpuGrant)) {
    return SiteBar(
        "env",
        fmt::format("runs it in a container, where {} would hand it GPUs that are not its own",
                    kGpuGrant),
        "ask for them with gpus");
  }
  if (role.image().empty()) return SiteBar("image", "runs jobs in containers", "name an image");
  if (const char* field = FieldWithRawBytes(role)) {
    return SiteBar(field, "runs it in a container, where text takes only UTF-8",
                   "encode other bytes, as with base64");
  }
  return std::nullopt;
}

std::optional<Bar> FindMachineBar(const v1::Role& role, bool in_container) {
  const char* for_pods = role.has_template_()              ? "template"
                         : !role.secret_env().empty()      ? "secretEnv"
                         : !role.secret_files().empty()    ? "secretFiles"
                         : !role.volumes().empty()         ? "volumes"
                         : role.has_shm() && !in_container ? "shm"
                                                           : nullptr;
  if (for_pods != nullptr) {
    return SiteBar(for_pods, fmt::format("runs no pods, and so has no use for {}", for_pods),
                   "leave it out, as processes see their machine's files and /dev/shm");
  }
  if (role.port() != 0 && role.replicas() > 1) {
    return SiteBar("port", "runs replicas side by side, where they cannot share a port",
                   "give 0, and have each listen on $BERTH_PORT");
  }
  for (const auto& [resource, amount] : role.limits()) {
    if (resource == kMemory) continue;
    return SiteBar("limits", "can limit only memory", fmt::format("leave {} out", resource));
  }
  return std::nullopt;
}

std::optional<Bar> FindSiteBar(const Venue& venue, const PoolRules& pool, const JobDefinition& job,
                               int index) {
  const v1::Role& role = job.spec().roles(index);
  if (!venue.shares_gpus && job.roles(index).request().gpu_milli() % kMilli != 0) {
    return SiteBar("gpus", "hands out whole GPUs", "ask for 1");
  }
  if (venue.is_cluster()) return FindContainerBar(job.spec(), role);
  const bool in_container = venue.runs_images && !role.image().empty();
  if (auto bar = FindMachineBar(role, in_container)) return bar;
  if (in_container) return FindContainerBar(job.spec(), role);
  if (role.image().empty()) return std::nullopt;
  if (venue.kind != Site::WORKER) {
    return SiteBar("image", "runs jobs as processes, and has no container engine",
                   fmt::format("it cannot run {}, so leave the image out, or use Kubernetes or a "
                               "machine with podman or docker",
                               role.image()));
  }
  if (role.image() != pool.worker_image) {
    return SiteBar("image", "runs jobs inside its own image",
                   fmt::format("leave the image out, or name {}", pool.worker_image));
  }
  if (!role.command().empty()) return std::nullopt;
  return SiteBar("command", "runs jobs as processes, with no entrypoint", "give a command");
}

std::optional<Bar> FindAccountBar(const Venue& venue, const JobDefinition& job) {
  const auto bar = [](std::string cause, std::string remedy) {
    return Bar{Stage::kAccount, "", std::move(cause), std::move(remedy)};
  };
  if (venue.kind != Site::MACHINE) return std::nullopt;
  if (venue.own && job.no_local_account()) {
    return bar("has no account for the job's owner", "ask an operator for one");
  }
  if (venue.accounts == Site::PRIVATE && job.owner() != venue.user && !job.by_server_user()) {
    return bar("runs only its agents' own users' jobs",
               "have them started with --shared or --single-user");
  }
  if (venue.accounts == Site::SHARED && (job.owner() == "root" || job.owner() == venue.user)) {
    return bar("runs no job as root or as its agent's own user", "submit from another account");
  }
  return std::nullopt;
}

void AddBar(const std::string& where, const std::string& venue, core::Role& role) {
  std::vector<core::NodeConstraint>& constraints = role.rules.constraints;
  auto same = std::ranges::find(constraints, where, &core::NodeConstraint::source);
  if (same == constraints.end()) {
    same = constraints.insert(
        same, {.source = where, .is_affinity = true, .kind = core::NodeConstraint::Kind::kBar});
  }
  same->barred.push_back(venue);
}

}  // namespace

std::string Venue::Name() const {
  return fmt::format("{} {}{:d}{:d}{:d}{} {}{}", pool, static_cast<int>(kind), own, runs_images,
                     shares_gpus, static_cast<int>(accounts), user, cluster);
}

void Venues::Add(const Venue& venue) {
  plain_ &= venue.own;
  venues_.try_emplace(venue.Name(), venue);
}

bool Venues::BarsLike(const Venues& other) const {
  return pools_ == other.pools_ && venues_ == other.venues_;
}

std::optional<Bar> Venues::FindBar(const std::string& pool, const JobDefinition& job) const {
  const v1::JobSpec& spec = job.spec();
  if (spec.has_pool() && spec.pool() != pool) {
    return Bar{.cause = "pool " + spec.pool()};
  }
  const auto bar = [](std::string cause, std::string remedy) {
    return Bar{Stage::kPool, "", std::move(cause), std::move(remedy)};
  };
  const PoolRules* rules = FindPool(pools_, pool);
  if (rules == nullptr) return bar("has left the config", "ask an operator to add it again");
  if (rules->queues && !rules->queues->contains(spec.queue())) {
    const std::vector<std::string> queues(rules->queues->begin(), rules->queues->end());
    return bar(fmt::format("serves only {} {}", queues.size() == 1 ? "queue" : "queues",
                           Enumerate(queues)),
               fmt::format("ask an operator to add {} to its queues", spec.queue()));
  }
  if (rules->requires_selector && !NamesPool(job, *rules)) {
    return bar("takes only jobs that name it", "give --pool " + pool);
  }
  if (rules->preemptible && !spec.preemptible()) {
    return bar("takes only preemptible jobs", "give --preemptible");
  }
  return std::nullopt;
}

std::optional<Bar> Venues::FindBar(const Venue& venue, const JobDefinition& job, int role) const {
  if (!venue.own && (job.has_workload() || job.room_only())) {
    return Bar{.cause = "the server's own cluster"};
  }
  if (auto bar = FindBar(venue.pool, job)) return bar;
  if (job.has_workload() || job.room_only()) return std::nullopt;
  if (auto bar = FindSiteBar(venue, *FindPool(pools_, venue.pool), job, role)) return bar;
  return FindAccountBar(venue, job);
}

bool Venues::Takes(const Venue& venue, const JobDefinition& job) const {
  for (int role = 0; role < job.roles_size(); ++role) {
    if (FindBar(venue, job, role)) return false;
  }
  return true;
}

// Also where they are plain, as the job may have been admitted for a pool or an agent that has
// gone.
void Venues::Confine(const JobDefinition& job, int role, core::Role& request) const {
  for (const auto& [name, venue] : venues_) {
    const std::optional<Bar> bar = FindBar(venue, job, role);
    if (!bar) continue;
    AddBar(bar->stage == Stage::kElsewhere
               ? "outside " + bar->cause
               : fmt::format("in pool {} (which {})", venue.pool, bar->cause),
           name, request);
  }
}

void Venues::Confine(const JobDefinition& job, core::Request& request) const {
  for (int role = 0; role < std::ssize(request.roles); ++role) {
    Confine(job, role, request.roles[role]);
  }
}

void Venues::KeepTo(const std::function<bool(const Venue&)>& wanted, core::Request& request) const {
  for (const auto& [name, venue] : venues_) {
    if (wanted(venue)) continue;
    for (core::Role& role : request.roles) AddBar("elsewhere", name, role);
  }
}

void Venues::KeepOffCluster(const std::string& cluster, core::Request& request) const {
  for (const auto& [name, venue] : venues_) {
    if (!venue.is_cluster() || venue.cluster != cluster) continue;
    for (core::Role& role : request.roles) AddBar("in a cluster that refused it", name, role);
  }
}

void Venues::KeepToWorkerHosts(core::Request& request) const {
  const core::Labels selector = request.roles[0].node_selector;
  const auto is_host = [&](const Venue& venue) {
    if (!venue.own) return false;
    const PoolRules& pool = *FindPool(pools_, venue.pool);
    const bool takes_all = !pool.preemptible && !pool.requires_selector && !pool.queues;
    return takes_all || std::ranges::includes(selector, pool.node_selector);
  };
  KeepTo(is_host, request);
}

}  // namespace berth::control
