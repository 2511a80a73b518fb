#include "kube/backoff.h"

#include <algorithm>
#include <random>

namespace berth::kube {
namespace {

constexpr Duration kFirstWait = std::chrono::milliseconds(250);
constexpr int kMaxDoublings = 6;

}  // namespace

Duration Backoff::Next() {
  const Duration limit = kFirstWait * (1 << failures_);
  failures_ = std::min(failures_ + 1, kMaxDoublings);
  return Jitter(limit);
}

Duration Jitter(Duration limit) {
  thread_local std::minstd_rand random(std::random_device{}());
  return Duration(std::uniform_int_distribution(limit.count() / 2, limit.count())(random));
}

}  // namespace berth::kube
