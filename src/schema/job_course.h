#pragma once

// The fields of a job that say when it may begin, when it is over, and what follows a failure.

#include <optional>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "berth/v1/spec.pb.h"

namespace berth::schema {

struct Dependency {
  enum class On { kSuccess, kFailure, kAny };

  uint64_t job = 0;
  On on = On::kSuccess;
  // One task of an array.
  std::optional<uint32_t> index;
};

Result<Dependency> ParseDependency(std::string_view text);

// Each duration and the signal are zero where the job has none.
struct Course {
  std::vector<Dependency> dependencies;
  Duration stall_timeout{};
  Duration start_timeout{};
  int warn_signal = 0;
  Duration warn_before{};
};

// `spec` has all its roles under `roles`.
Result<Course> CheckCourse(const v1::JobSpec& spec, std::optional<Duration> time_limit);

}  // namespace berth::schema
