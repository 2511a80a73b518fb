#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/loop.h"

namespace berth::faults {

// True time, which never jumps. Tasks of one instant run in the order given.
class Timeline {
 public:
  // Since the world began.
  Duration now() const { return now_; }
  void After(Duration delay, Task task);
  // Runs the next task. There must be one.
  void Step();

 private:
  struct Entry {
    Duration when;
    uint64_t order = 0;
    Task task;
  };

  Duration now_{};
  uint64_t last_order_ = 0;
  std::deque<Task> due_;
  std::vector<Entry> heap_;
};

// A computer's wall clock. Timers do not follow its jumps, as on Linux.
class Clock {
 public:
  explicit Clock(const Timeline& timeline) : timeline_(timeline) {}

  Time Now() const { return zero_ + timeline_.now(); }
  void Jump(Duration by) { zero_ += by; }

 private:
  const Timeline& timeline_;
  Time zero_{std::chrono::years(56)};
};

// The loop of one run of a program. Its tasks wait while it is frozen, and die with it.
class Process final : public Loop, public std::enable_shared_from_this<Process> {
 public:
  // `on_death` comes as a task of its own, so it may destroy what ran here.
  Process(Timeline& timeline, const Clock& clock, Task on_death)
      : timeline_(timeline), clock_(clock), on_death_(std::move(on_death)) {}

  Time Now() const override { return clock_.Now(); }
  void Post(Task task) override;
  Subscription After(Duration delay, Task task) override;

  // To be asked before each thing that the process does to the world outside, so that it can die
  // in the middle of a task. The rest of that task then has no effect.
  bool Survives();
  void Kill();
  // It dies in place of that step, counting tasks and effects. Nothing: it lives on.
  void DieAtStep(std::optional<int64_t> steps) { steps_left_ = steps; }
  // Calls nest.
  void Freeze() { ++freezes_; }
  void Thaw();

 private:
  void Run(const Task& task);

  Timeline& timeline_;
  const Clock& clock_;
  Task on_death_;
  bool dead_ = false;
  std::optional<int64_t> steps_left_;
  int freezes_ = 0;
  std::deque<Task> held_up_;
};

}  // namespace berth::faults
