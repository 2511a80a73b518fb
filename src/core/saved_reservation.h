#pragma once

#include "core/request.h"

namespace berth::core {

// What a reservation needs in order to outlive its scheduler.
struct SavedReservation {
  JobId job = 0;

  bool operator==(const SavedReservation&) const = default;
};

}  // namespace berth::core
