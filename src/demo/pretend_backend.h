#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/backend.h"
#include "demo/cluster.h"
#include "demo/script.h"

namespace berth::demo {

// The nodes of a demo. Attempts on them print, fail and end as their Script says, and nothing is
// ever executed.
class PretendBackend final : public control::Backend {
 public:
  static constexpr Duration kLiveTick = std::chrono::seconds(1);

  // It looks at its attempts once in each `tick`. With one above kLiveTick nobody is watching, so
  // they start at once, and print only as they start and end.
  PretendBackend(Loop& loop, const Cluster& cluster, Duration tick)
      : loop_(loop), cluster_(cluster), tick_(tick) {}

  control::BackendTraits traits() const override {
    return {.name = "simulated", .shares_gpus = true};
  }
  void Connect(EventSink sink) override;
  void Send(const internal::Command& command) override;

  // A GPU fails under the node that has most jobs, and all of them are lost.
  void BreakBusiestNode();

 private:
  struct Attempt {
    internal::Start start;
    Script script;
    bool has_started = false;
    // How much of the script's time the output covers.
    std::chrono::seconds printed{};
  };

  bool is_live() const { return tick_ <= kLiveTick; }
  static Time EndOf(const Attempt& attempt);

  void ReportNodes();
  void Take(const internal::Start& start);
  void RefuseSession(uint64_t id);
  void Tick();
  void Begin(Attempt& attempt);
  void Print(const Attempt& attempt, uint32_t replica, std::string text, bool is_error = false);
  void PrintProgress(Attempt& attempt);
  void Finish(uint64_t job);
  // `first` is the end of one replica. The others succeed if it does, and else are stopped.
  void End(uint64_t job, const internal::Ended& first);

  Loop& loop_;
  const Cluster cluster_;
  const Duration tick_;
  EventSink sink_;
  // By job.
  std::map<uint64_t, Attempt> attempts_;
  uint64_t ticks_ = 0;
  Subscription next_tick_;
};

}  // namespace berth::demo
