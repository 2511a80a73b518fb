#pragma once

// `berth doctor`. It changes nothing, and starts no server.

#include <functional>
#include <string>

#include "base/result.h"
#include "berth/v1/config.pb.h"
#include "doctor/setup.h"

namespace berth::doctor {

struct Flags {
  std::string state;
  std::string server;
  std::string output;
  Setup setup;
};

// What an agent asks of a config that is otherwise valid.
using AgentConfigRule = std::function<Result<>(const v1::Config&, bool has_cluster)>;

// Prints the findings, and gives whether no check failed. An error is wrong usage.
Result<bool> Run(Flags flags, const AgentConfigRule& agent_rule);

}  // namespace berth::doctor
