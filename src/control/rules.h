#pragma once

// The config file, as the controller and the core use it.

#include <map>
#include <optional>
#include <string>

#include "berth/v1/config.pb.h"
#include "core/policy.h"

namespace berth::control {

// With what it inherits from its ancestors.
struct QueueRules {
  std::optional<Duration> default_time;
  std::optional<Duration> max_time;
  // "cpu" and "memory", where they are configured.
  std::map<std::string, int64_t> default_requests;
  std::string default_image;
  std::vector<std::string> children;
};

struct Rules {
  core::Policy policy;
  std::map<std::string, QueueRules> queues;
  Duration grace = std::chrono::seconds(10);

  // The queue of that name, if jobs may be sent to it.
  Result<const QueueRules*> FindOpenQueue(const std::string& name) const;
};

// `config` has passed schema::CheckConfig.
Rules ToRules(const v1::Config& config);

}  // namespace berth::control
