#include "base/time.h"

#include <gmock/gmock.h>

namespace berth {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(ParseDuration, ReadsEveryFormWithOneMeaning) {
  const std::pair<const char*, Duration> cases[] = {
      {"90m", 90min},   {"1h30m", 90min}, {"1.5h", 90min},     {"1H 30M", 90min},
      {"2d", 48h},      {"6:00:00", 6h},  {"1-12:00:00", 36h}, {"100:00:00", 100h},
      {"250ms", 250ms}, {"2 hours", 2h},  {"30min", 30min},    {"0", 0s},
  };
  for (const auto& [text, expected] : cases)
    EXPECT_EQ(ParseDuration(text).value(), expected) << text;
}

TEST(ParseDuration, NamesTheDoubt) {
  EXPECT_THAT(ParseDuration("30").error().message, HasSubstr("30s, 30m or 30h"));
  EXPECT_THAT(ParseDuration("6:00").error().message, HasSubstr("hours or minutes"));
}

TEST(ParseDuration, RefusesNonsense) {
  for (const char* text :
       {"", "h", "-1h", "1h30", "30m1h", "1x", "1:61:00", "1-2:03", "9999999d"}) {
    EXPECT_FALSE(ParseDuration(text)) << text;
  }
}

TEST(FormatDuration, KeepsTheTwoLargestUnits) {
  EXPECT_EQ(FormatDuration(90min + 5s), "1h30m");
  EXPECT_EQ(FormatDuration(48h + 5min), "2d");
  EXPECT_EQ(FormatDuration(59s), "59s");
  EXPECT_EQ(FormatDuration(250ms), "250ms");
  EXPECT_EQ(FormatDuration(0s), "0s");
}

}  // namespace
}  // namespace berth
