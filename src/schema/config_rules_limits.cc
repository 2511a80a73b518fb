#include "schema/config_rules_limits.h"

#include <tuple>

#include "base/quantity.h"

namespace berth::schema {
namespace {

Result<> CheckBytesFrom(const std::string& text, int64_t least) {
  BERTH_ASSIGN(const int64_t bytes, ParseBytes(text));
  if (bytes >= least) return {};
  return least == 1 ? Invalid("this must be above 0")
                    : Invalid("this must be at least {}", FormatBytes(least));
}

}  // namespace

Result<> CheckLimits(const v1::LimitsConfig& limits) {
  if (limits.has_upload()) BERTH_TRY(InField("upload", CheckBytesFrom(limits.upload(), 1)));
  if (limits.has_output()) {
    BERTH_TRY(InField("output", CheckBytesFrom(limits.output(), int64_t{1} << 20U)));
  }
  for (const auto& [field, is_given, count] :
       {std::tuple("connections", limits.has_connections(), limits.connections()),
        std::tuple("streamsPerUser", limits.has_streams_per_user(), limits.streams_per_user()),
        std::tuple("waitingJobsPerUser", limits.has_waiting_jobs_per_user(),
                   limits.waiting_jobs_per_user()),
        std::tuple("requestsPerSecond", limits.has_requests_per_second(),
                   limits.requests_per_second())}) {
    if (is_given && count == 0) {
      return InField<void>(field,
                           Invalid("a limit of 0 allows nothing: raise it, or leave it out"));
    }
  }
  if (StreamLimit(limits) < ConnectionLimit(limits)) return {};
  return InField<void>(
      limits.has_streams_per_user() ? "streamsPerUser" : "connections",
      Invalid("one user's {} streams could take all {} connections: keep streamsPerUser below "
              "connections",
              StreamLimit(limits), ConnectionLimit(limits)));
}

uint32_t ConnectionLimit(const v1::LimitsConfig& limits) {
  return limits.has_connections() ? limits.connections() : 10'000;
}

uint32_t StreamLimit(const v1::LimitsConfig& limits) {
  return limits.has_streams_per_user() ? limits.streams_per_user() : 2'000;
}

}  // namespace berth::schema
