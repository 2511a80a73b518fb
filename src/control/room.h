#pragma once

#include "control/store.h"

namespace berth::control {

// Implemented by a Store that can tell how full its disk is.
class Room {
 public:
  virtual ~Room() = default;

  // Fails once the rest should be kept for recording the work that is there already.
  virtual Result<> CheckRoomForNewWork() const = 0;
};

inline Result<> CheckRoomForNewWork(const Store& store) {
  const auto* room = dynamic_cast<const Room*>(&store);
  return room == nullptr ? Result<>() : room->CheckRoomForNewWork();
}

}  // namespace berth::control
