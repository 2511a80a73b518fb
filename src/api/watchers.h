#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/loop.h"

namespace berth::api {

// Tasks that wait for one event.
class Watchers {
 public:
  [[nodiscard]] Subscription Add(Task task) {
    if (tasks_.size() == tasks_.capacity()) {
      std::erase_if(tasks_, [](const std::weak_ptr<Task>& each) { return each.expired(); });
    }
    auto subscription = std::make_shared<Task>(std::move(task));
    tasks_.push_back(subscription);
    return subscription;
  }

  // Runs and forgets them. They may add others.
  void Notify() {
    for (const std::weak_ptr<Task>& each : std::exchange(tasks_, {})) {
      if (const auto task = each.lock()) (*task)();
    }
  }

 private:
  std::vector<std::weak_ptr<Task>> tasks_;
};

}  // namespace berth::api
