#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "berth/internal/backend.pb.h"
#include "faults/stage.h"

namespace berth::faults {

// A machine or a cluster, and the programs that run there. They outlive its backends.
//
// A program writes a few lines, and then does what its command says: "work" succeeds or now and
// then fails, "hang" may never end, and "serve" never does. It finishes only with its gang: while a
// peer is missing it waits, and once one has died it crashes or hangs.
class Site {
 public:
  using Cause = internal::Ended::Cause;

  enum class Health { kUp, kDead, kCutOff, kDeleted };

  struct Node {
    std::string name;
    Health health = Health::kUp;
    // What the cluster says of it, which lags.
    Health reported = Health::kUp;
  };

  // A pod, or a shim and its journal.
  struct Replica {
    bool BelongsTo(const internal::Start& start) const;

    Run plan;
    int64_t start_micros = 0;
    std::string command;
    size_t node = 0;
    Duration grace{};
    // Its place in the history, once its process has started.
    std::optional<size_t> run;
    int written = 0;
    // The output before this is gone.
    int released = 0;
    std::optional<Time> deadline;
    std::optional<Duration> lease_end;
    // Why it was sent SIGTERM.
    std::optional<Cause> stop;
    std::optional<Cause> end;
    int exit_code = 0;
    Time end_time;
    // Its backend no longer waits for it.
    bool abandoned = false;
    bool has_files = true;
  };
  using ReplicaPtr = std::shared_ptr<Replica>;

  // With no `nodes` it is a machine.
  Site(Stage& stage, std::string name, int nodes);

  const std::string& name() const { return name_; }
  bool is_cluster() const { return is_cluster_; }
  Clock& clock() { return clock_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // Those that run, or have files.
  const std::vector<ReplicaPtr>& replicas() const { return replicas_; }
  bool is_unreachable() const { return outages_ > 0; }

  // For its backend.
  void Watch(Task on_change) { on_change_ = std::move(on_change); }
  ReplicaPtr Launch(const internal::Start& start, int index);
  void SetDeadline(const ReplicaPtr& replica, std::optional<Time> deadline);
  void SetLease(const ReplicaPtr& replica, Duration end);
  void Warn(const ReplicaPtr& replica);
  void Terminate(const ReplicaPtr& replica, Cause cause);
  void Abandon(const ReplicaPtr& replica, bool node_is_lost);
  void RemoveFiles(const std::function<bool(const Replica&)>& which);

  // Faults. The first does nothing to a node that is not up.
  void LoseNode(size_t node, Health how, Duration length);
  void BecomeUnreachable(Duration length);
  void KillAll();
  // While this is set, what runs here without a lease is given up.
  void SetDismissed(bool dismissed);

 private:
  void Later(Duration delay, const ReplicaPtr& replica, void (Site::*step)(const ReplicaPtr&));
  void Begin(const ReplicaPtr& replica);
  void Work(const ReplicaPtr& replica);
  void Finish(const ReplicaPtr& replica);
  void CheckDeadline(const ReplicaPtr& replica);
  void CheckLease(const ReplicaPtr& replica);
  void Die(const ReplicaPtr& replica);
  void End(Replica& replica, Cause cause, int exit_code = 0);
  void GiveUp(Replica& replica);
  void Changed();

  Stage& stage_;
  std::string name_;
  bool is_cluster_;
  Clock clock_;
  std::vector<Node> nodes_;
  std::vector<ReplicaPtr> replicas_;
  int outages_ = 0;
  bool dismissed_ = false;
  Task on_change_;
};

}  // namespace berth::faults
