#pragma once

#include "base/time.h"

namespace berth::kube {

// Waits that double up to a bound, with jitter so that clients do not return all at once.
class Backoff {
 public:
  Duration Next();
  void Reset() { failures_ = 0; }

 private:
  int failures_ = 0;
};

// Between `limit` / 2 and `limit`.
Duration Jitter(Duration limit);

}  // namespace berth::kube
