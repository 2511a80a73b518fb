#pragma once

#include <vector>

#include "base/loop.h"
#include "control/pools/sites.h"

namespace berth::control {

// A server that has just started knows no nodes, and would judge every request wrongly. This keeps
// requests waiting until some site can be given work.
class Readiness {
 public:
  // `on_patience_over` runs when the server stops waiting for some site.
  Readiness(Loop& loop, Sites& sites, Task on_patience_over);

  // Stays true.
  bool ready() const { return ready_; }
  // Fails if that takes long.
  void WhenReady(Callback<> done);

  // Begins a short wait for all agents on record. A job that counts on the nodes of several could
  // not reserve them again, and would lose those of the first to return.
  void AwaitAgents();
  bool awaits_agents() const { return patience_for_agents_ != nullptr; }

  void OnOwnSiteProblem();
  // After any change to the sites. Returns true when it becomes ready.
  bool Update();

 private:
  void Answer(const Result<>& answer);

  Loop& loop_;
  Sites& sites_;
  Task on_patience_over_;
  bool ready_ = false;
  std::vector<Callback<>> waiting_;
  Subscription patience_for_nodes_;
  Subscription patience_for_own_site_;
  Subscription patience_for_agents_;
};

}  // namespace berth::control
