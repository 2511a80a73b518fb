#pragma once

#include "base/time.h"

namespace berth::kube {

// Until when a client may write. The clients of one server share it, so that one Lease governs all.
struct WriteLeave {
  // As SinceBoot counts.
  Duration end = Duration::max();
};

}  // namespace berth::kube
