#include "backends/local/ports.h"

#include <gtest/gtest.h>

namespace berth::backends::local {
namespace {

TEST(Ports, AvoidTheEphemeralRangeWhereverItIs) {
  EXPECT_LT(Ports("32768\t60999\n").Take()->number, 32768);
  EXPECT_GT(Ports("1024\t61000\n").Take()->number, 61000);
  EXPECT_TRUE(Ports("1024\t65535\n").Take());
}

TEST(Ports, ALeaseIsExclusiveUntilItIsClosed) {
  Port port = *Ports("").Take();
  EXPECT_FALSE(Ports::Retake(port.number).lease);
  port.lease = Fd();
  EXPECT_TRUE(Ports::Retake(port.number).lease);
}

}  // namespace
}  // namespace berth::backends::local
