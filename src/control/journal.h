#pragma once

#include <functional>
#include <vector>

#include "base/loop.h"
#include "control/store.h"

namespace berth::control {

// Group commit. Changes gather in one batch while the one before it is being written. A batch that
// cannot be written is tried again until it can, so what was decided is never half recorded.
class Journal {
 public:
  // `before_commit` may add to the batch, as the last step before it is written.
  Journal(Loop& loop, Store& store, std::function<void()> before_commit);

  // The batch that is gathering. Asking for it schedules its commit.
  Batch& Changes();
  // Runs `task` once all changes so far are durable. Tasks run in the order given.
  void WhenDurable(Task task);

  // Why the store refuses writes. Empty while it takes them.
  const std::string& problem() const { return problem_; }
  // Fails while the store's disk is nearly full.
  Result<> CheckRoomForNewWork() const { return store_.CheckRoomForNewWork(); }

  // For timing: `begun` runs as each write begins, and `ended` with whether it was stored.
  void WatchWrites(Task begun, std::function<void(bool)> ended);

 private:
  void Schedule();
  void Write();
  void OnWritten(const Result<>& result);

  Loop& loop_;
  Store& store_;
  std::function<void()> before_commit_;
  Batch gathering_;
  std::vector<Task> gathering_waiters_;
  std::shared_ptr<const Batch> writing_;
  std::vector<Task> writing_waiters_;
  bool has_changes_ = false;
  bool busy_ = false;
  std::string problem_;
  Subscription retry_;
  Task write_begun_;
  std::function<void(bool)> write_ended_;
};

}  // namespace berth::control
