#pragma once

#include <optional>
#include <vector>

#include "base/time.h"
#include "core/request.h"

namespace berth::core {

// What a reservation needs in order to outlive its scheduler.
struct SavedReservation {
  JobId job = 0;
  // It was made within a guarantee.
  bool guaranteed = false;
  // Where the job is sure to fit, if anywhere, and by when, if limits say so.
  std::vector<Placement> place;
  std::optional<Time> start;
  // Since when it has waited behind work with no limit, and how often it lapsed before that.
  std::optional<Time> unlimited_since;
  int lapses = 0;
  bool lapsed = false;

  bool operator==(const SavedReservation&) const = default;
};

}  // namespace berth::core
