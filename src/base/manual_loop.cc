#include "base/manual_loop.h"

#include <algorithm>
#include <utility>

namespace berth {

void ManualLoop::Post(Task task) {
  const std::scoped_lock lock(posted_mutex_);
  posted_.push_back(std::move(task));
}

Subscription ManualLoop::After(Duration delay, Task task) {
  auto timer = std::make_shared<Task>(std::move(task));
  timers_.emplace(now_ + std::max(delay, Duration::zero()), timer);
  return timer;
}

void ManualLoop::RunReady() {
  do {
    while (NextTimer() == now_) {
      const std::shared_ptr<Task> task = timers_.begin()->second.lock();
      timers_.erase(timers_.begin());
      (*task)();
    }
  } while (RunPosted());
}

bool ManualLoop::Step() {
  RunReady();
  const std::optional<Time> next = NextTimer();
  if (!next) return false;
  now_ = *next;
  RunReady();
  return true;
}

void ManualLoop::Advance(Duration duration) {
  const Time end = now_ + duration;
  RunReady();
  while (NextTimer().value_or(Time::max()) <= end) Step();
  now_ = end;
}

std::optional<Time> ManualLoop::NextTimer() {
  while (!timers_.empty() && timers_.begin()->second.expired()) timers_.erase(timers_.begin());
  if (timers_.empty()) return std::nullopt;
  return timers_.begin()->first;
}

bool ManualLoop::RunPosted() {
  std::unique_lock lock(posted_mutex_);
  if (posted_.empty()) return false;
  const Task task = std::move(posted_.front());
  posted_.pop_front();
  lock.unlock();
  task();
  return true;
}

}  // namespace berth
