#include "faults/site_backend.h"

#include <algorithm>

#include "base/text.h"

namespace berth::faults {
namespace {

constexpr int kMostUnsavedLines = 2;

int LinesBefore(const std::string& cursor) { return ParseNumber<int>(cursor).value_or(0); }

}  // namespace

template <typename Body>
Body& SiteBackend::About(const Attempt& attempt, const Follower& follower, Body* body) {
  *body->mutable_key() = attempt.start.key();
  body->set_replica(follower.index);
  return *body;
}

control::BackendTraits SiteBackend::traits() const {
  if (site_.is_cluster()) return {.name = "kubernetes", .runs_images = true};
  return {.name = "local", .shares_gpus = true};
}

void SiteBackend::Connect(EventSink sink) {
  sink_ = std::move(sink);
  if (!site_.is_cluster()) {
    internal::Site& site = *events_.emplace_back().mutable_site();
    site.set_accounts(internal::Site::SINGLE_USER);
    site.set_runs_images(true);
  }
  site_.Watch([this] { LookSoon(); });
  LookSoon();
}

void SiteBackend::Send(const internal::Command& command) {
  if (!process_.Survives()) return stage_.Count(Kind::kCommandLost, site_.name());
  if (command.has_lease()) return RenewLeases(Duration(command.lease().end_boot_micros()));
  if (command.has_start()) return Start(command.start());
  if (command.has_sweep()) return Sweep();
  if (command.has_inspect()) {
    to_inspect_.push_back(command.inspect().key().job());
    return LookSoon();
  }
  const internal::AttemptKey* key = remote::AttemptOf(command);
  const auto found = key == nullptr ? attempts_.end() : attempts_.find(remote::IdOf(*key));
  if (found == attempts_.end()) return;
  if (!command.has_forget()) return Obey(found->second, command);
  stage_.Note(site_.name(), "forget job {} attempt {}", key->job(), key->attempt());
  site_.RemoveFiles([&](const Site::Replica& each) { return each.BelongsTo(found->second.start); });
  attempts_.erase(found);
}

void SiteBackend::Start(const internal::Start& start) {
  stage_.Note(site_.name(), "start job {} attempt {}{}{}{}", start.key().job(),
              start.key().attempt(), start.resumed() ? ", resumed" : "",
              start.stopping() ? ", stopping" : "", start.leased() ? ", leased" : "");
  if (start.resumed()) ++stage_.tally[Kind::kCommandRepeated];
  LookSoon();
  const auto [entry, is_new] = attempts_.try_emplace(remote::IdOf(start.key()));
  Attempt& attempt = entry->second;
  if (!is_new) return attempt.start.set_deadline_micros(start.deadline_micros());
  attempt.start = start;
  for (int i = 0; i < start.replicas_size(); ++i) {
    const internal::Start::Replica& replica = start.replicas(i);
    if (replica.elsewhere() || replica.state() == v1::Replica::ended) continue;
    const int saved = LinesBefore(replica.output_cursor());
    attempt.followers.push_back({.index = i,
                                 .sent = saved,
                                 .saved = saved,
                                 .started = replica.state() == v1::Replica::running});
  }
}

void SiteBackend::Obey(Attempt& attempt, const internal::Command& command) {
  if (command.has_stop()) {
    const internal::Stop& stop = command.stop();
    stage_.Note(site_.name(), "stop job {} attempt {}: {}", stop.key().job(), stop.key().attempt(),
                stop.reason());
    attempt.start.set_stopping(true);
    attempt.stopped = true;
    attempt.lost_nodes.insert(stop.lost_nodes().begin(), stop.lost_nodes().end());
  }
  if (!command.has_output_saved()) {
    attempt.warning_due |= command.has_warn();
    return LookSoon();
  }
  for (Follower& follower : attempt.followers) {
    if (std::cmp_not_equal(follower.index, command.output_saved().replica())) continue;
    follower.saved = std::max(follower.saved, LinesBefore(command.output_saved().cursor()));
    if (!follower.replica) continue;
    follower.replica->released = follower.saved;
    if (follower.sent < follower.replica->written) LookSoon();
  }
}

void SiteBackend::RenewLeases(Duration end) {
  lease_end_ = end;
  for (const auto& [id, attempt] : attempts_) {
    for (const Follower& follower : attempt.followers) {
      if (follower.replica && attempt.start.leased()) site_.SetLease(follower.replica, end);
    }
  }
}

void SiteBackend::Sweep() {
  const auto is_orphan = [this](const Site::Replica& replica) {
    const auto found = attempts_.find({replica.plan.job, replica.plan.attempt});
    return found == attempts_.end() || !replica.BelongsTo(found->second.start);
  };
  for (const Site::ReplicaPtr& replica : std::vector(site_.replicas())) {
    if (is_orphan(*replica)) site_.Abandon(replica, /*node_is_lost=*/false);
  }
  site_.RemoveFiles(is_orphan);
}

void SiteBackend::LookSoon() {
  if (look_) return;
  const bool is_late = stage_.Strikes(Kind::kBackendLate, 25, site_.name());
  look_ = process_.After(stage_.Between(100us, is_late ? 3s : 5ms), [this] { Look(); });
}

void SiteBackend::Look() {
  const bool unreachable = site_.is_unreachable();
  if (!unreachable) {
    ReportNodes();
    LookAtAttempts();
    for (const JobId job : std::exchange(to_inspect_, {})) {
      events_.emplace_back().mutable_inspected()->set_job(job);
    }
  }
  if (std::exchange(unreachable_, unreachable) != unreachable) {
    events_.emplace_back().mutable_health()->set_problem(unreachable ? "it is unreachable" : "");
  }
  look_.reset();
  for (const internal::Event& event : std::exchange(events_, {})) {
    if (process_.Survives()) sink_(event);
  }
}

void SiteBackend::LookAtAttempts() {
  for (auto each = attempts_.begin(); each != attempts_.end();) {
    Attempt& attempt = each->second;
    if (!std::exchange(attempt.launched, true) && !Launch(attempt)) {
      each = attempts_.erase(each);
      continue;
    }
    for (const Follower& follower : attempt.followers) Steer(attempt, follower);
    attempt.warning_due = false;
    ++each;
  }
  if (site_.is_cluster()) ReportOccupants();
  for (auto& [id, attempt] : attempts_) {
    for (Follower& follower : attempt.followers) Report(attempt, follower);
  }
}

bool SiteBackend::Launch(Attempt& attempt) {
  const internal::Start& start = attempt.start;
  if (start.resumed()) Adopt(attempt);
  const auto is_new = [](const Follower& each) { return !each.replica && !each.started; };
  if (site_.is_cluster() && !start.stopping() &&
      std::ranges::count_if(attempt.followers, is_new) == start.replicas_size() &&
      stage_.Strikes(Kind::kPodRefused, 8, site_.name())) {
    internal::Withdrawn& withdrawn = *events_.emplace_back().mutable_withdrawn();
    *withdrawn.mutable_key() = start.key();
    withdrawn.set_message("its pods were refused");
    if (stage_.dice.OneIn(2)) withdrawn.set_pause_micros(stage_.Between(1ms, 3s).count());
    if (stage_.dice.OneIn(2)) withdrawn.set_node(start.replicas(0).node());
    return false;
  }
  for (Follower& follower : attempt.followers) {
    if (!process_.Survives()) break;
    if (is_new(follower) && !start.stopping()) {
      follower.replica = site_.Launch(start, follower.index);
    }
    if (follower.replica && start.leased()) site_.SetLease(follower.replica, lease_end_);
  }
  return true;
}

void SiteBackend::Adopt(Attempt& attempt) {
  for (const Site::ReplicaPtr& replica : site_.replicas()) {
    if (!replica->has_files || !replica->BelongsTo(attempt.start)) continue;
    const auto follower =
        std::ranges::find(attempt.followers, replica->plan.replica, &Follower::index);
    if (follower == attempt.followers.end()) continue;
    follower->replica = replica;
    follower->sent = follower->saved = std::max(follower->saved, replica->released);
  }
}

void SiteBackend::Steer(const Attempt& attempt, const Follower& follower) {
  const Site::ReplicaPtr& replica = follower.replica;
  if (!replica || follower.ended || replica->abandoned || !process_.Survives()) return;
  const Site::Node& node = site_.nodes()[replica->node];
  if (site_.is_cluster() &&
      (node.reported == Site::Health::kDeleted || attempt.lost_nodes.contains(node.name))) {
    return site_.Abandon(replica, /*node_is_lost=*/true);
  }
  if (node.health != Site::Health::kUp) return;
  const int64_t deadline = attempt.start.deadline_micros();
  site_.SetDeadline(replica,
                    deadline == 0 ? std::nullopt : std::optional(Time(Duration(deadline))));
  if (attempt.warning_due) site_.Warn(replica);
  if (attempt.stopped) site_.Terminate(replica, internal::Ended::STOPPED);
}

void SiteBackend::Report(const Attempt& attempt, Follower& follower) {
  using internal::Ended;
  if (follower.ended) return;
  if (!follower.replica) {
    return ReportEnd(attempt, follower, follower.started ? Ended::LOST : Ended::STOPPED);
  }
  const Site::Replica& replica = *follower.replica;
  if (replica.abandoned) return ReportEnd(attempt, follower, Ended::LOST);
  if (site_.nodes()[replica.node].health != Site::Health::kUp) return;
  if (replica.run && !std::exchange(follower.started, true)) {
    About(attempt, follower, events_.emplace_back().mutable_started());
    MaybeRepeatLast(attempt);
  }
  while (follower.sent < std::min(replica.written, follower.saved + kMostUnsavedLines)) {
    internal::Output& output = About(attempt, follower, events_.emplace_back().mutable_output());
    output.set_data(LineOf(replica.plan.job, replica.plan.attempt, follower.index, follower.sent));
    output.set_cursor(std::to_string(++follower.sent));
  }
  if (replica.end && follower.sent == replica.written) ReportEnd(attempt, follower, *replica.end);
}

void SiteBackend::ReportEnd(const Attempt& attempt, Follower& follower, Site::Cause cause) {
  follower.ended = true;
  internal::Ended& ended = About(attempt, follower, events_.emplace_back().mutable_ended());
  ended.set_cause(cause);
  if (cause == internal::Ended::EXITED) ended.set_exit_code(follower.replica->exit_code);
  if (follower.replica && !follower.replica->abandoned) {
    ended.set_time_micros(follower.replica->end_time.time_since_epoch().count());
  }
  MaybeRepeatLast(attempt);
}

void SiteBackend::ReportNodes() {
  for (const Site::Node& each : site_.nodes()) {
    const auto [known, is_new] = nodes_.try_emplace(each.name, each.reported);
    if (!is_new && std::exchange(known->second, each.reported) == each.reported) continue;
    if (each.reported == Site::Health::kDeleted) {
      if (!is_new) events_.emplace_back().set_node_gone(each.name);
      continue;
    }
    internal::Node& node = *events_.emplace_back().mutable_node();
    node.set_name(each.name);
    (*node.mutable_resources())["cpu"] = kNodeCpuMilli;
    (*node.mutable_resources())["memory"] = int64_t{64} << 30;
    for (int i = 0; i < kNodeGpus; ++i) node.add_gpus("H100");
    if (each.reported != Site::Health::kUp) (*node.mutable_conditions())["Ready"] = "Unknown";
  }
}

void SiteBackend::ReportOccupants() {
  std::set<std::string> former = std::exchange(occupants_, {});
  for (const Site::ReplicaPtr& replica : site_.replicas()) {
    if (!replica->abandoned || replica->end) continue;
    const Run& pod = replica->plan;
    const std::string key = fmt::format("pod-{}-{}-{}", pod.job, pod.attempt, pod.replica);
    occupants_.insert(key);
    if (former.erase(key) > 0) continue;
    internal::Occupant& occupant = *events_.emplace_back().mutable_occupant();
    occupant.set_key(key);
    occupant.set_node(pod.node);
    occupant.mutable_demand()->set_gpu_milli(pod.gpu_milli);
    (*occupant.mutable_demand()->mutable_resources())["cpu"] = pod.cpu_milli;
  }
  for (const std::string& key : former) events_.emplace_back().set_occupant_gone(key);
}

void SiteBackend::MaybeRepeatLast(const Attempt& attempt) {
  if (!stage_.Strikes(Kind::kEventRepeated, 8, site_.name())) return;
  const auto repeat = [this, event = events_.back(), id = remote::IdOf(attempt.start.key()),
                       micros = attempt.start.start_micros()] {
    // A key that was started afresh has events of its own.
    const auto found = attempts_.find(id);
    if (found == attempts_.end() || found->second.start.start_micros() == micros) sink_(event);
  };
  repeats_.push_back(process_.After(stage_.Between(1us, 3s), repeat));
}

}  // namespace berth::faults
