#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/loop.h"

namespace berth {

// Tasks that run at each Notify, for as long as their subscriptions last.
class Listeners {
 public:
  [[nodiscard]] Subscription Add(Task task) {
    std::erase_if(tasks_, [](const std::weak_ptr<Task>& each) { return each.expired(); });
    auto subscription = std::make_shared<Task>(std::move(task));
    tasks_.push_back(subscription);
    return subscription;
  }

  // They may add others, and drop subscriptions.
  void Notify() const {
    for (const std::weak_ptr<Task>& each : std::vector(tasks_)) {
      if (const auto task = each.lock()) (*task)();
    }
  }

 private:
  std::vector<std::weak_ptr<Task>> tasks_;
};

}  // namespace berth
