#include "base/text.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "base/controls.h"
#include "base/encoding.h"

namespace berth {
namespace {

TEST(RawBytes, LeavesTextAlone) { EXPECT_EQ(EscapeRawBytes("naïve 日本 🙂"), "naïve 日本 🙂"); }

TEST(RawBytes, SurviveTheTripAsValidText) {
  // These bytes form truncated, overlong and surrogate sequences, and the escapes themselves.
  constexpr std::string_view kAlphabet = "a\x80\x8F\xA0\xBE\xBF\xC0\xC3\xE0\xED\xF0\xF4\xFF";
  for (unsigned seed = 0; seed < 20000; ++seed) {
    std::minstd_rand random(seed);
    std::string bytes;
    for (int i = 0; i < 10; ++i) bytes += kAlphabet[random() % kAlphabet.size()];
    const std::string text = EscapeRawBytes(bytes);
    ASSERT_TRUE(IsUtf8(text)) << "seed " << seed;
    ASSERT_EQ(RestoreRawBytes(text), bytes) << "seed " << seed;
    ASSERT_EQ(RestoreRawBytes(EscapeRawBytes(text)), text) << "seed " << seed;
  }
}

TEST(Printable, DefusesTerminalControls) {
  EXPECT_EQ(Printable("a\x1b[2J\n\xff é\xc2\x9b"), "a\\x1b[2J\\x0a\\xff é\\xc2\\x9b");
  // An override of direction, an isolate, a line separator and the Arabic letter mark.
  for (const char32_t point : {0x202E, 0x2066, 0x2028, 0x61C}) {
    std::string control;
    AppendUtf8(point, control);
    EXPECT_EQ(Printable(control).size(), 4 * control.size());
    EXPECT_EQ(EscapeControlsInJson("[\n\"é" + control + "\"]"),
              fmt::format("[\n\"é\\u{:04x}\"]", uint32_t{point}));
  }
  EXPECT_EQ(Printable("שלום سلام € – …"), "שלום سلام € – …");
}

TEST(Nearest, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> fields = {"replicas", "gpus", "gpuType", "name"};
  EXPECT_EQ(Nearest("replcias", fields), "replicas");
  EXPECT_EQ(Nearest("gpu", fields), "gpus");
  EXPECT_EQ(Nearest("gpu-type", fields), "gpuType");
  EXPECT_EQ(Nearest("volumes", fields), std::nullopt);
}

TEST(Wording, CountsAndOrders) {
  EXPECT_EQ(Count(1, "node") + ", " + Count(0, "GPU"), "1 node, 0 GPUs");
  EXPECT_EQ(Ordinal(1) + Ordinal(12) + Ordinal(23) + Ordinal(111), "1st12th23rd111th");
  EXPECT_EQ(Enumerate(std::vector<std::string>{"a", "b", "c"}), "a, b and c");
}

}  // namespace
}  // namespace berth
