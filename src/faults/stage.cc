#include "faults/stage.h"

#include <algorithm>

namespace berth::faults {

Stage::Stage(uint64_t seed, TraceSink trace) : dice(seed), trace_(std::move(trace)) {
  const int64_t percent = dice.Among({25, 50, 75, 100});
  for (size_t i = 0; i < kKinds; ++i) kinds_[i] = dice.Below(100) < percent;
}

bool Stage::Strikes(Kind fault, int64_t one_in, std::string_view who) {
  if (!Has(fault) || !dice.OneIn(one_in)) return false;
  Count(fault, who);
  return true;
}

void Stage::Count(Kind fault, std::string_view who) {
  ++tally[fault];
  history.calm = std::max(history.calm, now());
  Note(who, "FAULT: {}", NameOf(fault));
}

void Stage::Lasts(Duration length, Task mend) {
  history.calm = std::max(history.calm, now() + length);
  timeline.After(length, std::move(mend));
}

void Stage::Write(std::string_view who, std::string_view text) {
  trace_(fmt::format("{:11.6f} {:8} {}\n", ToSeconds(now()), who, text));
}

}  // namespace berth::faults
