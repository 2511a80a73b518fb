#include "backends/kubernetes/in_pod/replay.h"

#include <gtest/gtest.h>

namespace berth::backends::kubernetes {
namespace {

TEST(ReplayTest, LinesEndAsOnATerminal) {
  EXPECT_EQ(WithTerminalLineEnds("a\nb\r\n\nc"), "a\r\nb\r\n\r\nc");
}

TEST(ReplayTest, WhatBothHaveIsShownOnce) {
  EXPECT_EQ(Overlap("one\r\ntwo\r\nsix\r\n", "wo\r\nsix\r\nten"), 9U);
  EXPECT_EQ(Overlap("one\r\n", "two\r\n"), 0U);
  EXPECT_EQ(Overlap("", "two\r\n"), 0U);
}

}  // namespace
}  // namespace berth::backends::kubernetes
