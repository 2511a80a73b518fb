#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace berth::dashboard {

// The arguments of `berth dashboard`, as they were given.
struct Flags {
  std::string job;
  std::string state;
  std::string server;
  // 0 for any that is free.
  uint16_t port = 0;
  bool no_browser = false;
};

// Prints the dashboard's address, and opens it. For a server on this machine it serves that address
// itself, until SIGINT or SIGTERM.
Result<> Run(const Flags& flags);

}  // namespace berth::dashboard
