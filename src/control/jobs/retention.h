#pragma once

#include "base/loop.h"
#include "control/rules.h"
#include "control/store.h"

namespace berth::control {

// Has the store remove, now and then, the output, uploads and jobs that are past their time.
class Retention {
 public:
  Retention(Loop& loop, Store& store, const Rules& rules);

  // Call it again when the rules change.
  void Schedule();

 private:
  void Sweep();

  Loop& loop_;
  Store& store_;
  const Rules& rules_;
  Subscription next_sweep_;
};

}  // namespace berth::control
