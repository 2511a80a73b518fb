#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.h"
#include "berth/internal/backend.pb.h"

namespace berth::demo {

// A command with this flag is a training run, whose steps each take a second.
inline constexpr std::string_view kStepsFlag = "--steps";

// What one attempt pretends to do and to print. It follows from the Start and the seed alone, so an
// attempt goes on as it began when it is resumed.
class Script {
 public:
  struct Ending {
    // The one that ends first, and so is to blame for a failure.
    uint32_t replica = 0;
    internal::Ended::Cause cause = internal::Ended::EXITED;
    int exit_code = 0;
    std::string last_words;
  };

  Script(const internal::Start& start, uint64_t seed);

  bool trains() const { return steps_ > 0; }
  std::chrono::seconds length() const { return length_; }
  const Ending& ending() const { return ending_; }

  std::string Opening(const internal::Start::Replica& replica) const;
  // What the first replica prints between two times from the start. A long gap gets few lines.
  std::string Progress(std::chrono::seconds from, std::chrono::seconds until) const;

 private:
  // From 0 to 1, and the same for the same `question`.
  double Chance(int64_t question) const;
  void PlanTraining(const internal::Start& start);
  std::string TrainingLine(int64_t step) const;

  uint64_t seed_;
  std::string command_;
  size_t replicas_;
  // Of the whole job, and those that earlier attempts did. 0 unless it trains.
  int64_t steps_ = 0;
  int64_t first_step_ = 0;
  std::chrono::seconds length_;
  Ending ending_;
};

}  // namespace berth::demo
