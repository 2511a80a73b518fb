#include "faults/site.h"

#include <algorithm>

namespace berth::faults {
namespace {

using internal::Ended;

std::string Describe(const Run& run) {
  return fmt::format("job {} attempt {} replica {}", run.job, run.attempt, run.replica);
}

}  // namespace

bool Site::Replica::BelongsTo(const internal::Start& start) const {
  return plan.job == start.key().job() && plan.attempt == start.key().attempt() &&
         start_micros == start.start_micros();
}

Site::Site(Stage& stage, std::string name, int nodes)
    : stage_(stage), name_(std::move(name)), is_cluster_(nodes > 0), clock_(stage.timeline) {
  for (int i = 0; i < nodes; ++i) nodes_.push_back({fmt::format("{}{}", name_, i)});
  if (!is_cluster_) nodes_.push_back({name_});
}

Site::ReplicaPtr Site::Launch(const internal::Start& start, int index) {
  const internal::Start::Replica& place = start.replicas(index);
  const internal::Start::Role& role = start.roles(static_cast<int>(place.role()));
  auto replica = std::make_shared<Replica>();
  replica->start_micros = start.start_micros();
  replica->command = role.spec().command(0);
  replica->grace = Duration(start.grace_micros());
  if (is_cluster_) {
    replica->node = std::ranges::find(nodes_, place.node(), &Node::name) - nodes_.begin();
  }
  replica->plan = {.job = start.key().job(),
                   .attempt = start.key().attempt(),
                   .replica = index,
                   .gang_size = start.replicas_size(),
                   .job_name = start.job_name(),
                   .node = nodes_.at(replica->node).name,
                   .cpu_milli = role.request().resources().at("cpu"),
                   .gpu_milli = role.request().gpu_milli(),
                   .given_up = dismissed_ && !start.leased()};
  if (!is_cluster_) replica->plan.devices.assign(place.devices().begin(), place.devices().end());
  if (start.has_task()) ++stage_.tally[Kind::kTaskRun];
  replicas_.push_back(replica);
  const bool pulls_image = stage_.dice.OneIn(is_cluster_ ? 3 : 10);
  Later(stage_.Between(1ms, pulls_image ? 3s : 20ms), replica, &Site::Begin);
  return replica;
}

void Site::SetDeadline(const ReplicaPtr& replica, std::optional<Time> deadline) {
  if (std::exchange(replica->deadline, deadline) != deadline) CheckDeadline(replica);
}

void Site::SetLease(const ReplicaPtr& replica, Duration end) {
  const std::optional<Duration> former = std::exchange(replica->lease_end, end);
  if (!former || end < *former) CheckLease(replica);
}

void Site::Warn(const ReplicaPtr& replica) {
  if (!replica->run || replica->end || replica->stop) return;
  ++stage_.tally[Kind::kWarning];
  // It saves its work.
  if (stage_.dice.OneIn(2)) End(*replica, Ended::EXITED, stage_.dice.Among({0, 3}));
}

void Site::Terminate(const ReplicaPtr& replica, Cause cause) {
  if (replica->end || replica->stop) return;
  replica->stop = cause;
  if (!replica->run) return End(*replica, cause);
  const bool ignores_it = stage_.dice.OneIn(2);
  Later(ignores_it ? replica->grace : stage_.Between(1ms, 200ms), replica, &Site::Die);
}

void Site::Abandon(const ReplicaPtr& replica, bool node_is_lost) {
  replica->abandoned = true;
  if (node_is_lost) GiveUp(*replica);
  if (!replica->run || nodes_[replica->node].health == Health::kUp) Terminate(replica, Ended::LOST);
  Changed();
}

void Site::RemoveFiles(const std::function<bool(const Replica&)>& which) {
  for (const ReplicaPtr& replica : replicas_) replica->has_files &= !which(*replica);
  std::erase_if(replicas_, [](const ReplicaPtr& each) { return each->end && !each->has_files; });
}

void Site::LoseNode(size_t node, Health how, Duration length) {
  if (nodes_[node].health != Health::kUp) return;
  nodes_[node].health = how;
  stage_.Note(name_, "{} is down for {}", nodes_[node].name, FormatDuration(length));
  for (const ReplicaPtr& replica : std::vector(replicas_)) {
    if (replica->node == node && how != Health::kCutOff) End(*replica, Ended::LOST);
  }
  stage_.timeline.After(stage_.Between(1ms, 3s), [this, node] {
    nodes_[node].reported = nodes_[node].health;
    Changed();
  });
  stage_.Lasts(length, [this, node] {
    stage_.Note(name_, "{} is back", nodes_[node].name);
    nodes_[node].reported = nodes_[node].health = Health::kUp;
    for (const ReplicaPtr& replica : std::vector(replicas_)) {
      if (replica->node == node && replica->abandoned) Terminate(replica, Ended::LOST);
    }
    Changed();
  });
}

void Site::BecomeUnreachable(Duration length) {
  ++outages_;
  Changed();
  stage_.Lasts(length, [this] {
    --outages_;
    Changed();
  });
}

void Site::KillAll() {
  for (const ReplicaPtr& replica : std::vector(replicas_)) End(*replica, Ended::LOST);
}

void Site::SetDismissed(bool dismissed) {
  dismissed_ = dismissed;
  for (const ReplicaPtr& replica : replicas_) {
    if (dismissed && !replica->lease_end) GiveUp(*replica);
  }
}

void Site::Later(Duration delay, const ReplicaPtr& replica, void (Site::*step)(const ReplicaPtr&)) {
  stage_.timeline.After(delay, [this, replica, step] {
    if (!replica->end) (this->*step)(replica);
  });
}

void Site::Begin(const ReplicaPtr& replica) {
  if (nodes_[replica->node].health != Health::kUp) return Later(1s, replica, &Site::Begin);
  replica->run = stage_.history.runs.size();
  Run& run = stage_.history.runs.emplace_back(replica->plan);
  run.start = stage_.now();
  ++stage_.tally[Kind::kRun];
  if (run.gang_size > 1) ++stage_.tally[Kind::kGangRun];
  if (run.gpu_milli % 1000 != 0) ++stage_.tally[Kind::kFractionRun];
  if (replica->lease_end) ++stage_.tally[Kind::kLeasedRun];
  stage_.Note(name_, "{} runs on {}", Describe(run), run.node);
  Later(stage_.Between(1ms, 1s), replica, &Site::Work);
  Changed();
}

void Site::Work(const ReplicaPtr& replica) {
  if (replica->written == 4 || stage_.dice.OneIn(3)) return Finish(replica);
  stage_.history.runs[*replica->run].lines = ++replica->written;
  // Leased work must often be slow enough to outlast its lease.
  const bool is_slow = stage_.stormy() && stage_.dice.OneIn(replica->lease_end ? 3 : 8);
  Later(stage_.Between(1ms, is_slow ? 15s : 2s), replica, &Site::Work);
  Changed();
}

void Site::Finish(const ReplicaPtr& replica) {
  if (replica->stop || replica->command == "serve") return;
  int present = 0;
  for (const Run& peer : stage_.history.runs) {
    if (!peer.IsPeerOf(replica->plan)) continue;
    ++present;
    if (!peer.end || peer.succeeded) continue;
    if (stage_.dice.OneIn(3)) End(*replica, Ended::EXITED, 1);
    return;
  }
  if (present < replica->plan.gang_size) return Later(1s, replica, &Site::Finish);
  if (replica->command == "hang" && stage_.dice.OneIn(2)) return;
  End(*replica, Ended::EXITED, stage_.dice.OneIn(8) ? 1 : 0);
}

void Site::CheckDeadline(const ReplicaPtr& replica) {
  if (!replica->deadline) return;
  const Duration left = *replica->deadline - clock_.Now();
  if (left > 0s) return Later(left, replica, &Site::CheckDeadline);
  Terminate(replica, Ended::TIME_LIMIT);
}

void Site::CheckLease(const ReplicaPtr& replica) {
  const Duration left = *replica->lease_end - stage_.now();
  if (left > replica->grace) return Later(left - replica->grace, replica, &Site::CheckLease);
  if (!replica->stop && !replica->end) ++stage_.tally[Kind::kLeaseRanOut];
  Terminate(replica, Ended::LOST);
  Later(left, replica, &Site::Die);
}

void Site::Die(const ReplicaPtr& replica) { End(*replica, *replica->stop); }

void Site::End(Replica& replica, Cause cause, int exit_code) {
  if (replica.end) return;
  replica.end = cause;
  replica.exit_code = exit_code;
  replica.end_time = clock_.Now();
  if (replica.run) {
    Run& run = stage_.history.runs[*replica.run];
    run.end = stage_.now();
    run.succeeded = cause == Ended::EXITED && exit_code == 0;
  }
  stage_.Note(name_, "{} ends: {}, code {}", Describe(replica.plan), Ended::Cause_Name(cause),
              exit_code);
  if (!replica.has_files) RemoveFiles([](const Replica&) { return false; });
  Changed();
}

void Site::GiveUp(Replica& replica) {
  if (replica.end || std::exchange(replica.plan.given_up, true) || !replica.run) return;
  stage_.history.runs[*replica.run].given_up = true;
  ++stage_.tally[Kind::kAllowedOverlap];
}

void Site::Changed() {
  if (on_change_) on_change_();
}

}  // namespace berth::faults
