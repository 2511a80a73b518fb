#pragma once

// The units in packaging/systemd.

#include <string>

#include "base/state_folder.h"

namespace berth::doctor {

struct SystemService {
  // Whether systemd starts it with the machine.
  bool IsEnabled() const;
  // What to do when it should run, and does not.
  std::string HowToStart() const;

  const char* unit;
  const char* folder;
  bool is_agent;
};

// The first that is enabled or runs, or null. Only root sees that one runs.
const SystemService* FindServiceInUse();
// The enabled one whose folder that is, or null.
const SystemService* EnabledServiceOn(const StateFolder& folder);

}  // namespace berth::doctor
