#pragma once

#include "berth/v1/bookings.pb.h"
#include "control/controller.h"
#include "control/principal.h"

namespace berth::control {

// A page of the room that jobs hold or have reserved. It is read from memory, so the caller answers
// only once the changes so far are durable.
Result<v1::ListBookingsResponse> ListBookings(const Principal& reader,
                                              const v1::ListBookingsRequest& request,
                                              Controller& controller);

}  // namespace berth::control
