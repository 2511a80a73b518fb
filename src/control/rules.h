#pragma once

// The config file, as the controller and the core use it.

#include <map>
#include <optional>
#include <string>

#include "berth/internal/records.pb.h"
#include "berth/v1/config.pb.h"
#include "control/pool_rules.h"
#include "core/policy.h"

namespace berth::control {

// With what it inherits from its ancestors.
struct QueueRules {
  std::optional<Duration> default_time;
  std::optional<Duration> max_time;
  std::optional<int32_t> max_priority;
  // "cpu" and "memory", where they are configured.
  std::map<std::string, int64_t> default_requests;
  std::string default_image;
  std::vector<std::string> children;
  // Empty: all.
  std::vector<std::string> namespaces;
  // What its jobs get, or may ask for.
  std::string job_namespace;
  std::string own_template;
  std::vector<std::string> templates;
  std::vector<std::string> secrets;
  std::vector<std::string> pull_secrets;
  std::vector<v1::VolumeConfig> volumes;
  bool listed_registries_only = false;

  bool Admits(const std::string& name_space) const;
};

struct HealingRules {
  uint32_t restarts = 10;
  Duration start_timeout = std::chrono::minutes(30);
  // Each is "Type=Status".
  std::vector<std::string> node_conditions = {"Ready=False", "Ready=Unknown"};
  Duration node_timeout = std::chrono::seconds(30);
  uint32_t quarantine_failures = 3;
  Duration quarantine_window = std::chrono::hours(1);
  Duration quarantine_time = std::chrono::hours(1);
  std::optional<uint32_t> most_quarantined;
};

struct Rules {
  core::Policy policy;
  std::map<std::string, QueueRules> queues;
  std::vector<PoolRules> pools;
  // The config lists some.
  bool has_pools = false;
  Duration grace = std::chrono::seconds(10);
  Duration eviction_warning = std::chrono::minutes(1);
  HealingRules healing;
  std::vector<v1::TemplateConfig> templates;
  std::vector<std::string> registries;
  std::vector<v1::WebhookConfig> webhooks;
  Duration logs_kept = std::chrono::days(30);
  Duration jobs_kept = std::chrono::days(365);
  Duration audit_kept = std::chrono::days(365);
  uint64_t audit_entries = 5'000'000;
  // For each user.
  uint64_t most_waiting = 2'000'000;
  uint64_t upload_limit = uint64_t{256} << 20U;
  uint64_t output_limit = uint64_t{1} << 30U;

  // The queue of that name, if jobs may be sent to it.
  Result<const QueueRules*> FindOpenQueue(const std::string& name) const;
  // The queue and all those below it.
  std::vector<std::string> Subtree(const std::string& name) const;
  // Where a namespace's pods go if they name no queue: the queue of its name, else the first that
  // lists it, else the default.
  std::string HomeOf(const std::string& name_space) const;
};

// `config` has passed schema::CheckConfig.
Rules ToRules(const v1::Config& config);

// Refuses a priority above the queue's cap.
Result<> CheckPriority(const v1::JobSpec& spec, const QueueRules& queue);

// Gives the job the limit that it states, else its queue's default, else its queue's maximum.
Result<> ApplyTimeLimit(std::optional<Duration> stated, const QueueRules& queue,
                        internal::JobDefinition& definition);

}  // namespace berth::control
