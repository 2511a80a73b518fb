#include "kube/quantity.h"

#include <gtest/gtest.h>

#include <limits>

namespace berth::kube {
namespace {

int64_t Units(std::string_view text, std::string_view resource = "memory") {
  return Quantity::Parse(text).value().InUnitsOf(resource);
}

TEST(QuantityTest, ReadsEveryForm) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {"0", 0},
      {"+7", 7},
      {"-2k", -2000},
      {"1.", 1},
      {".5Ki", 512},
      {"1.5Gi", 3L << 29},
      {"1G", 1'000'000'000},
      {"1E3", 1000},
      {"12e+2", 1200},
      {"1500e-2", 15},
      {"1Ei", 1L << 60},
      {"1E", 1'000'000'000'000'000'000},
      {"0e2000000000", 0},
  };
  for (const auto& [text, units] : cases) EXPECT_EQ(Units(text), units) << text;
}

TEST(QuantityTest, RefusesWhatKubernetesRefuses) {
  for (const char* text : {"", ".", "Gi", "1K", "1KB", "1gi", "1 Gi", "1.2.3", "1e", "1_", "--1"}) {
    EXPECT_FALSE(Quantity::Parse(text)) << text;
  }
}

TEST(QuantityTest, RoundsUp) {
  EXPECT_EQ(Units("100m"), 1);
  EXPECT_EQ(Units("100m", "cpu"), 100);
  EXPECT_EQ(Units("1n", "cpu"), 1);
  EXPECT_EQ(Units("1e-2000000000"), 1);
  EXPECT_EQ(Units("1.00000000000000000000000000000000000000000000001"), 2);
}

TEST(QuantityTest, Saturates) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(Units("1E", "cpu"), kMax);
  EXPECT_EQ(Units("9Ei"), kMax);
  EXPECT_EQ(Units("1e2000000000"), kMax);
}

TEST(QuantityTest, ReadsBackWhatItWrites) {
  for (const char* resource : {"cpu", "memory", "example.com/thing"}) {
    for (const int64_t amount : {1L, 1500L, 1L << 30}) {
      EXPECT_EQ(Units(FormatQuantity(resource, amount), resource), amount);
    }
  }
}

}  // namespace
}  // namespace berth::kube
