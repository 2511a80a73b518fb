#include "base/digest.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

TEST(DigestTest, GivesTheStandardsExample) {
  EXPECT_EQ(Sha256Hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace berth
