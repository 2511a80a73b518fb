#include "sim/drops.h"

namespace berth::sim {

void Drop(Drops& drops, const DropCause& cause, std::string_view job, std::string_view detail) {
  Dropped& dropped = drops[cause];
  if (dropped.count++ > 0) return;
  dropped.first_job = job;
  dropped.first_detail = detail;
}

}  // namespace berth::sim
