#pragma once

// A pool's config, as the sizer uses it.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"
#include "berth/v1/config.pb.h"

namespace berth::sizer {

struct Room {
  int64_t cpu_milli = 0;
  int64_t memory_bytes = 0;
  int64_t gpus = 0;

  void Add(const Room& other, int64_t times = 1) {
    cpu_milli += other.cpu_milli * times;
    memory_bytes += other.memory_bytes * times;
    gpus += other.gpus * times;
  }
  bool operator==(const Room&) const = default;
};

struct HealthSettings {
  int max_pending = 10;
  Duration max_start_time = std::chrono::minutes(5);
  int min_ready = 0;
  Duration degrade_after = std::chrono::seconds(10);
  Duration recover_after = std::chrono::minutes(1);
};

struct SizingSettings {
  // Where its machines are, as in "workers in namespace gpu". Only that provider can delete them.
  std::string provider;
  bool has_workers = false;
  // A worker that was made under another is replaced: it would run jobs in the wrong image, or
  // beside what another queue has left there.
  std::string recipe;
  Room machine;
  int min_machines = 0;
  int max_machines = 0;
  Room min_free;
  Duration idle_timeout = std::chrono::minutes(5);
  Duration start_timeout = std::chrono::minutes(10);
  Duration lost_timeout = std::chrono::minutes(10);
  Duration list_interval = std::chrono::seconds(30);
  // Of creations, and apart from them of deletions.
  int most_calls = 64;
};

// `pool` is one of `config`, which has passed schema::CheckConfig.
HealthSettings ToHealthSettings(const v1::PoolConfig& pool);
// Nothing unless the pool has a provider.
std::optional<SizingSettings> ToSizingSettings(const v1::Config& config,
                                               const v1::PoolConfig& pool);

// What the names of the pool's machines begin with.
std::string NamePrefix(const std::string& install_id, const std::string& pool);

}  // namespace berth::sizer
