#pragma once

#include "shim/journal.h"
#include "shim/protocol.h"

namespace berth::shim {

// Runs the replica, with or without a server on `listener`. Returns once none of its processes is
// left and its end is in the journal.
void Supervise(const Launch& launch, Journal& journal, int listener);

}  // namespace berth::shim
