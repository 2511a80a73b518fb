#include "core/predictor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/form.h"
#include "core/queues.h"

namespace berth::core {
namespace {

constexpr size_t kMostHistories = 1 << 17;
constexpr Duration kLengthOfTheUnknown = std::chrono::hours(1);
constexpr double kShortestSeconds = 1e-3;

// What a job's histories are filed under, most specific first.
SmallVector<uint64_t, 4> KeysOf(const Job& job) {
  SmallVector<uint64_t, 4> keys;
  size_t key = job.account->user_hash;
  boost::hash_combine(key, job.limit.count());
  const auto add = [&](auto detail) {
    size_t detailed = key;
    boost::hash_combine(detailed, detail);
    keys.push_back(detailed);
  };
  if (job.name_hash != 0) add(job.name_hash);
  add(std::bit_cast<uint64_t>(job.form->size));
  keys.push_back(key);
  return keys;
}

}  // namespace

void Predictor::Record(const Job& job, Duration run_time) {
  if (recent_.size() >= kMostHistories) older_ = std::exchange(recent_, {});
  const float logarithm =
      std::log(static_cast<float>(std::max(ToSeconds(run_time), kShortestSeconds)));
  for (const uint64_t key : KeysOf(job)) {
    const auto [entry, fresh] = recent_.try_emplace(key);
    History& history = entry->second;
    if (const auto old = fresh ? older_.find(key) : older_.end(); old != older_.end()) {
      history = old->second;
    }
    std::shift_right(history.logarithms.begin(), history.logarithms.end(), 1);
    history.logarithms[0] = logarithm;
    history.runs = std::min<uint32_t>(history.runs + 1, history.logarithms.size());
  }
}

Predictor::Prediction Predictor::Predict(const Job& job) const {
  for (const uint64_t key : KeysOf(job)) {
    const History* history = Find(key);
    if (history == nullptr) continue;
    float sum = 0;
    for (const float logarithm : history->logarithms) sum += logarithm;
    const Duration mean = FromSeconds(std::exp(sum / static_cast<float>(history->runs)));
    return {std::min(mean, job.limit), false};
  }
  return job.limit == kForever ? Prediction{kLengthOfTheUnknown, true}
                               : Prediction{job.limit, false};
}

const Predictor::History* Predictor::Find(uint64_t key) const {
  for (const auto* histories : {&recent_, &older_}) {
    if (const auto found = histories->find(key); found != histories->end()) return &found->second;
  }
  return nullptr;
}

Time ExpectedEnd(const Job& job, Time now) {
  if (job.phase == Phase::kStopping) return now;
  // A job that has outlived its prediction is expected to run as long again as it has so far.
  const Duration run = now - job.started;
  const Duration length = run < job.predicted ? job.predicted : 2 * run;
  return std::max(now, std::min(job.started + length, job.deadline()));
}

}  // namespace berth::core
