#include "faults/timeline.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace berth::faults {
namespace {

constexpr auto kIsLater = [](const auto& one, const auto& other) {
  return one.when != other.when ? one.when > other.when : one.order > other.order;
};

}  // namespace

void Timeline::After(Duration delay, Task task) {
  if (delay <= Duration::zero()) return due_.push_back(std::move(task));
  heap_.push_back({now_ + delay, ++last_order_, std::move(task)});
  std::push_heap(heap_.begin(), heap_.end(), kIsLater);
}

void Timeline::Step() {
  if (due_.empty()) now_ = heap_.at(0).when;
  while (!heap_.empty() && heap_[0].when == now_) {
    std::pop_heap(heap_.begin(), heap_.end(), kIsLater);
    due_.push_back(std::move(heap_.back().task));
    heap_.pop_back();
  }
  const Task task = std::move(due_.front());
  due_.pop_front();
  task();
}

void Process::Post(Task task) {
  timeline_.After({}, [self = shared_from_this(), task = std::move(task)] { self->Run(task); });
}

Subscription Process::After(Duration delay, Task task) {
  auto timer = std::make_shared<Task>(std::move(task));
  timeline_.After(delay, [self = shared_from_this(), weak = std::weak_ptr(timer)] {
    if (weak.expired()) return;
    self->Run([weak] {
      if (const auto due = weak.lock()) (*due)();
    });
  });
  return timer;
}

bool Process::Survives() {
  if (steps_left_ && (*steps_left_)-- == 0) Kill();
  return !dead_;
}

void Process::Kill() {
  if (std::exchange(dead_, true)) return;
  held_up_.clear();
  timeline_.After({}, on_death_);
}

void Process::Thaw() {
  if (--freezes_ > 0) return;
  for (const Task& task : std::exchange(held_up_, {})) Run(task);
}

void Process::Run(const Task& task) {
  if (freezes_ > 0 && !dead_) return held_up_.push_back(task);
  if (Survives()) task();
}

}  // namespace berth::faults
