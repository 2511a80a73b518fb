#include "sizer/settings.h"

#include <vector>

#include "base/quantity.h"
#include "base/text.h"
#include "schema/config_rules_pools.h"

namespace berth::sizer {
namespace {

constexpr int kCommandsAtOnce = 8;
constexpr uint32_t kLargestCount = 1'000'000;

int ToCount(uint32_t count) { return static_cast<int>(std::min(count, kLargestCount)); }

void Read(const std::string& text, Duration& duration) {
  if (!text.empty()) duration = ParseDuration(text).value();
}

Room ToRoom(const v1::PoolAmounts& amounts) {
  return {.cpu_milli = amounts.has_cpu() ? ParseMilli(amounts.cpu()).value() : 0,
          .memory_bytes = amounts.has_memory() ? ParseBytes(amounts.memory()).value() : 0,
          .gpus = amounts.gpus()};
}

std::string DescribeProvider(const v1::Config& config, const v1::PoolConfig& pool) {
  if (pool.has_commands()) return "commands";
  std::string name_space =
      pool.has_workers() ? pool.workers().namespace_() : pool.placeholders().namespace_();
  if (name_space.empty()) name_space = config.kubernetes().namespace_();
  return fmt::format("{}{}{}", pool.has_workers() ? "workers" : "placeholders",
                     name_space.empty() ? "" : " in namespace ", name_space);
}

std::string DescribeRecipe(const v1::PoolConfig& pool) {
  if (!pool.has_workers()) return "";
  std::vector<std::string> queues(pool.queues().begin(), pool.queues().end());
  std::ranges::sort(queues);
  return fmt::format("image {}, template {}, queues {}", pool.workers().image(),
                     pool.workers().template_(), Join(queues, " "));
}

}  // namespace

HealthSettings ToHealthSettings(const v1::PoolConfig& pool) {
  const v1::PoolHealthConfig& health = pool.health();
  HealthSettings settings{.min_ready = ToCount(health.min_ready())};
  if (health.has_max_pending()) settings.max_pending = ToCount(health.max_pending());
  Read(health.max_start_time(), settings.max_start_time);
  Read(health.degrade_after(), settings.degrade_after);
  Read(health.recover_after(), settings.recover_after);
  return settings;
}

std::optional<SizingSettings> ToSizingSettings(const v1::Config& config,
                                               const v1::PoolConfig& pool) {
  if (!schema::IsSized(pool)) return std::nullopt;
  const v1::SizingConfig& sizing = pool.sizing();
  SizingSettings settings{
      .provider = DescribeProvider(config, pool),
      .has_workers = pool.has_workers(),
      .recipe = DescribeRecipe(pool),
      .machine = ToRoom(sizing.machine()),
      // A pool that was allowed to shrink below its `minReady` could never recover.
      .min_machines = ToCount(std::max(sizing.min_machines(), pool.health().min_ready())),
      .max_machines = ToCount(sizing.max_machines()),
      .min_free = ToRoom(sizing.min_free()),
  };
  Read(sizing.idle_timeout(), settings.idle_timeout);
  Read(sizing.start_timeout(), settings.start_timeout);
  Read(sizing.lost_timeout(), settings.lost_timeout);
  Read(sizing.list_interval(), settings.list_interval);
  // Removing a machine restarts its jobs, which must not happen while a lease lets them run.
  Duration lease{};
  Read(pool.lease(), lease);
  settings.lost_timeout = std::max(settings.lost_timeout, 2 * lease);
  if (pool.has_commands()) {
    const v1::CommandsConfig& commands = pool.commands();
    settings.most_calls =
        commands.has_concurrency() ? ToCount(commands.concurrency()) : kCommandsAtOnce;
  }
  return settings;
}

std::string NamePrefix(const std::string& install_id, const std::string& pool) {
  return fmt::format("berth-{}-{}-", install_id, pool);
}

}  // namespace berth::sizer
