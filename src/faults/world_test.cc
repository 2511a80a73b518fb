#include "faults/world.h"

#include <gmock/gmock.h>

#include "core/testing/dice.h"

namespace berth::faults {
namespace {

std::string TraceOf(uint64_t seed) {
  std::string trace;
  RunWorld(seed, [&trace](std::string_view line) { trace += line; });
  return trace;
}

TEST(Worlds, PassEveryCheckerAndShowEveryKindOfFaultAndOutcome) {
  Tally tally;
  for (int seed = 0; seed < core::Seeds(300) && !HasFailure(); ++seed) {
    const Report report = RunWorld(seed);
    tally += report.tally;
    for (const auto& [checker, message] : report.violations) {
      ADD_FAILURE() << checker << ": " << message << "\nSee fault_sim --replay " << seed;
    }
  }
  for (size_t i = 0; i < kKinds && !HasFailure(); ++i) {
    const auto kind = static_cast<Kind>(i);
    EXPECT_GT(tally[kind], 0) << NameOf(kind);
  }
}

TEST(Worlds, DependOnNothingButTheirSeeds) {
  constexpr uint64_t kSeeds = 20;
  std::vector<std::string> traces;
  traces.reserve(kSeeds);
  for (uint64_t seed = 0; seed < kSeeds; ++seed) traces.push_back(TraceOf(seed));
  EXPECT_NE(traces[0], traces[1]);
  for (uint64_t seed = kSeeds; seed-- > 0;) {
    ASSERT_TRUE(TraceOf(seed) == traces[seed]) << "seed " << seed;
  }
}

TEST(Worlds, AreTheSameWithAndWithoutATrace) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    EXPECT_TRUE(RunWorld(seed).tally == RunWorld(seed, [](std::string_view) {}).tally) << seed;
  }
}

}  // namespace
}  // namespace berth::faults
