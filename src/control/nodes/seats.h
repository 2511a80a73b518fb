#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/loop.h"
#include "control/backend.h"
#include "control/nodes/nodes.h"
#include "control/pools/sites.h"
#include "core/scheduler.h"

namespace berth::control {

// Finds nodes for workers' pods, in the room that jobs leave and have not reserved. Nothing of this
// is stored: the backend asks again after a restart.
class Seats {
 public:
  // The references outlive it.
  struct Parts {
    Loop& loop;
    core::Scheduler& scheduler;
    Backend& backend;
    const Sites& sites;
    const Nodes& nodes;
    Task request_pass;
  };

  explicit Seats(Parts parts) : parts_(std::move(parts)) {}

  void Want(const internal::SeatWanted& wanted);
  void Forget(const std::string& key) { wishes_.erase(key); }
  void OnPass();

 private:
  struct Wish {
    internal::SeatWanted wanted;
    bool refused = false;
  };

  // Empty if none has room.
  std::string FindNode(const internal::SeatWanted& wanted);

  const Parts parts_;
  std::map<std::string, Wish> wishes_;
  // Set for a while after a search that failed, so that not every pass pays for one.
  Subscription pause_;
  bool missed_pass_ = false;
};

}  // namespace berth::control
