#pragma once

#include "control/journal.h"
#include "core/scheduler.h"

namespace berth::control {

// Carries what the core has learned, fair shares and run times, and what it has promised, across
// restarts.
class Carryover {
 public:
  Carryover(Loop& loop, Journal& journal, core::Scheduler& scheduler);

  Result<> Restore(Store& store, const StoredState& stored);
  // Saves the shares now and again while jobs run, and soon after the last has ended.
  void OnPass(bool jobs_running);
  bool has_reservations() const { return !reservations_.empty(); }

 private:
  void Save();

  Loop& loop_;
  Journal& journal_;
  core::Scheduler& scheduler_;
  // As they are stored.
  std::string reservations_;
  bool jobs_running_ = false;
  bool due_soon_ = false;
  Subscription timer_;
};

}  // namespace berth::control
