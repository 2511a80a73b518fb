#pragma once

// The units in packaging/systemd.

#include <string>

#include "base/state_folder.h"

namespace berth::cli {

struct SystemService {
  // Whether systemd starts it with the machine.
  bool IsEnabled() const;
  // What to do when it should run, and does not.
  std::string HowToStart() const;

  const char* unit;
  const char* folder;
  bool is_agent;
};

inline constexpr SystemService kServerService{"berth-server", "/var/lib/berth", false};
inline constexpr SystemService kAgentService{"berth-agent", "/var/lib/berth-agent", true};

// The first that is enabled or runs, or null. Only root sees that one runs.
const SystemService* FindServiceInUse();
// The enabled one whose folder that is, or null.
const SystemService* EnabledServiceOn(const StateFolder& folder);

}  // namespace berth::cli
