#include "control/jobs/retention.h"

#include <algorithm>

#include "base/log.h"

namespace berth::control {
namespace {

// Time enough to finish an upload, and to submit the job that names it.
constexpr Duration kUnusedUploadKept = std::chrono::days(1);

}  // namespace

Retention::Retention(Loop& loop, Store& store, const Rules& rules)
    : loop_(loop), store_(store), rules_(rules) {}

void Retention::Schedule() {
  const Duration pause =
      std::clamp<Duration>(std::min({rules_.logs_kept, rules_.jobs_kept, rules_.audit_kept}) / 10,
                           std::chrono::seconds(1), std::chrono::minutes(10));
  next_sweep_ = loop_.After(pause, [this] { Sweep(); });
}

void Retention::Sweep() {
  const Time now = loop_.Now();
  store_.Expire({now - rules_.logs_kept, now - rules_.jobs_kept, now - kUnusedUploadKept,
                 now - rules_.audit_kept, rules_.audit_entries},
                [this](const Result<bool>& more) {
                  if (!more) LogWarning("cannot remove old jobs: {}", more.error().message);
                  more.value_or(false) ? Sweep() : Schedule();
                });
}

}  // namespace berth::control
