#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "demo/cluster.h"

namespace berth::daemon {

// The flags of `berth demo`, as they were given.
struct DemoFlags {
  demo::Cluster cluster;
  uint64_t jobs = 0;
  std::string listen = "127.0.0.1:0";
  bool insecure = false;
  bool no_browser = false;
};

Result<> CheckFlags(const DemoFlags& flags);

// Serves a simulated cluster from a state folder of its own, which it removes when it is stopped.
// `flags` have passed CheckFlags.
Result<> RunDemo(const DemoFlags& flags);

}  // namespace berth::daemon
