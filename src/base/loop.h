#pragma once

#include <functional>
#include <memory>

#include "base/time.h"

namespace berth {

using Task = std::function<void()>;

// Keeps a timer or a watch alive. Once it is dropped, its task never runs. It may be dropped from
// inside that task.
using Subscription = std::shared_ptr<void>;

// The one thread that owns the scheduling state, and its clock. Only Post is thread-safe.
class Loop {
 public:
  virtual ~Loop() = default;

  virtual Time Now() const = 0;
  // Runs `task` on the loop, after the tasks posted before it.
  virtual void Post(Task task) = 0;
  [[nodiscard]] virtual Subscription After(Duration delay, Task task) = 0;
};

}  // namespace berth
