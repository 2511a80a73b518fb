#pragma once

// `berth doctor`. It changes nothing, and starts no server.

#include <string>

#include "base/result.h"
#include "doctor/setup.h"

namespace berth::doctor {

struct Flags {
  std::string state;
  std::string server;
  std::string output;
  Setup setup;
};

// Prints the findings, and gives whether no check failed. An error is wrong usage.
Result<bool> Run(Flags flags);

}  // namespace berth::doctor
