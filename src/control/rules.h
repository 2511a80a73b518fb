#pragma once

// The config file, as the controller and the core use it.

#include <map>
#include <optional>
#include <string>

#include "berth/internal/records.pb.h"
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
  // Empty: all.
  std::vector<std::string> namespaces;

  bool Admits(const std::string& name_space) const;
};

struct Rules {
  core::Policy policy;
  std::map<std::string, QueueRules> queues;
  Duration grace = std::chrono::seconds(10);

  // The queue of that name, if jobs may be sent to it.
  Result<const QueueRules*> FindOpenQueue(const std::string& name) const;
  // Where a namespace's pods go if they name no queue: the queue of its name, else the first that
  // lists it, else the default.
  std::string HomeOf(const std::string& name_space) const;
};

// `config` has passed schema::CheckConfig.
Rules ToRules(const v1::Config& config);

// Gives the job the limit that it states, else its queue's default, else its queue's maximum.
Result<> ApplyTimeLimit(std::optional<Duration> stated, const QueueRules& queue,
                        internal::JobDefinition& definition);

}  // namespace berth::control
