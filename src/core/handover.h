#pragma once

// Carries reservations from one scheduler to the next.

#include <vector>

#include "core/saved_reservation.h"
#include "core/state.h"

namespace berth::core {

// Those that are kept from one pass to the next, in the order of their turns.
std::vector<SavedReservation> SaveReservations(const State& state);

// As a pass would have left them. One whose job no longer waits is left out, and one whose place
// no longer suits its job keeps only its turn.
Holds::Reservations RestoreReservations(State& state, const std::vector<SavedReservation>& saved);

}  // namespace berth::core
