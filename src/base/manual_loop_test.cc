#include "base/manual_loop.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

using namespace std::chrono_literals;

TEST(ManualLoop, FiresAllTimersOfAnInstantBeforeWhatTheyPost) {
  ManualLoop loop;
  std::string order;
  const Subscription first = loop.After(1s, [&] {
    order += 'a';
    loop.Post([&] { order += 'p'; });
  });
  const Subscription second = loop.After(1s, [&] { order += 'b'; });
  const Subscription later = loop.After(3s, [&] { order += 'z'; });
  loop.Advance(2s);
  EXPECT_EQ(order, "abp");
  EXPECT_EQ(loop.Now(), Time(2s));
}

TEST(ManualLoop, ADroppedTimerNeverFires) {
  ManualLoop loop;
  Subscription timer = loop.After(1s, [] { FAIL(); });
  timer.reset();
  EXPECT_FALSE(loop.Step());
}

}  // namespace
}  // namespace berth
