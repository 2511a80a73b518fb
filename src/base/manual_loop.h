#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "base/loop.h"

namespace berth {

// A loop on a virtual clock, for the simulator and for tests. All timers of one instant fire, in
// the order they were set, before any task that they post.
class ManualLoop final : public Loop {
 public:
  explicit ManualLoop(Time start = Time()) : now_(start) {}

  Time Now() const override { return now_; }
  void Post(Task task) override;
  Subscription After(Duration delay, Task task) override;

  // Runs everything that is due now, and whatever that makes due now.
  void RunReady();
  // Moves to the next instant with a timer, and runs it. False if there is none.
  bool Step();
  void Advance(Duration duration);

 private:
  std::optional<Time> NextTimer();
  bool RunPosted();

  Time now_;
  std::multimap<Time, std::weak_ptr<Task>> timers_;
  std::mutex posted_mutex_;
  std::deque<Task> posted_;
};

}  // namespace berth
