#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "shim/memory_limit.h"
#include "shim/protocol.h"

namespace berth::shim {

// The replica's main process, which leads a session, and the non-blocking pipes from it.
struct Child {
  pid_t pid = -1;
  int out = -1;
  int err = -1;
  // Closes once the command runs. If it cannot be run, the reason comes first.
  int report = -1;
};

// On failure, errno says why.
std::optional<Child> StartChild(const Launch& launch, const MemoryLimit& memory, uint64_t tag);

}  // namespace berth::shim
