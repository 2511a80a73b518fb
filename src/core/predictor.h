#pragma once

// Guesses run times from those of like jobs. Guesses order work and feed estimates, and never
// make a promise.

#include <array>
#include <cstdint>

#include "base/time.h"
#include "core/job.h"
#include "core/names.h"

namespace berth::core {

class Predictor {
 public:
  struct Prediction {
    Duration length{};
    bool guessed = true;  // as in Job
  };

  void Record(const Job& job, Duration run_time);
  // The geometric mean of the last runs that are most like the job, and at most its limit.
  Prediction Predict(const Job& job) const;

 private:
  struct History {
    std::array<float, 3> logarithms{};
    uint32_t runs = 0;
  };

  const History* Find(uint64_t key) const;

  // When `recent_` is full it becomes `older_`, which bounds the memory.
  HashMap<uint64_t, History> recent_;
  HashMap<uint64_t, History> older_;
};

// When a running job is expected to end: after `now`, unless it is past its limit.
Time ExpectedEnd(const Job& job, Time now);

}  // namespace berth::core
