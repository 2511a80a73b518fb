#include "base/quantity.h"

#include <gmock/gmock.h>

namespace berth {
namespace {

using testing::HasSubstr;

constexpr int64_t kGi = int64_t{1} << 30;

TEST(ParseBytes, TreatsEverySpellingAsBinary) {
  for (const char* text : {"16G", "16GB", "16gi", "16Gi", "16 GiB", "16g", "16384M", "16384mb"}) {
    EXPECT_EQ(ParseBytes(text).value(), 16 * kGi) << text;
  }
  EXPECT_EQ(ParseBytes("1.5Gi").value(), kGi * 3 / 2);
}

TEST(ParseBytes, NamesTheDoubt) {
  EXPECT_THAT(ParseBytes("16").error().message, HasSubstr("16Gi"));
  EXPECT_THAT(ParseBytes("16m").error().message, HasSubstr("thousandths of a byte"));
  EXPECT_THAT(ParseBytes("1,5G").error().message, HasSubstr("comma"));
}

TEST(ParseBytes, RefusesNonsenseAndOverflow) {
  for (const char* text : {"", "G", "-1G", "1X", "1.2.3G", "999999P", "99999999999999999999G"}) {
    EXPECT_FALSE(ParseBytes(text)) << text;
  }
}

TEST(ParseMilli, IsExactAndRoundsUp) {
  EXPECT_EQ(ParseMilli("0.5").value(), 500);
  EXPECT_EQ(ParseMilli(".5").value(), 500);
  EXPECT_EQ(ParseMilli("500m").value(), 500);
  EXPECT_EQ(ParseMilli("1.1").value(), 1100);
  EXPECT_EQ(ParseMilli("0.0001").value(), 1);
  EXPECT_FALSE(ParseMilli("500M"));
}

TEST(ParseAmount, UsesTheUnitOfTheResource) {
  EXPECT_EQ(ParseAmount("cpu", "2").value(), 2000);
  EXPECT_EQ(ParseAmount("hugepages-2Mi", "1Gi").value(), kGi);
  EXPECT_EQ(ParseAmount("example.com/nic", "4").value(), 4);
  EXPECT_FALSE(ParseAmount("example.com/nic", "0.5"));
}

TEST(FormatAmount, IsBrief) {
  EXPECT_EQ(FormatAmount("cpu", 250), "0.25");
  EXPECT_EQ(FormatAmount("cpu", 96000), "96");
  EXPECT_EQ(FormatAmount("memory", kGi * 3 / 2), "1.5Gi");
  EXPECT_EQ(FormatAmount("memory", 900 * kGi), "900Gi");
}

}  // namespace
}  // namespace berth
