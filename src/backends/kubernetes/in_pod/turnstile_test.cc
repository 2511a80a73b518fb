#include "backends/kubernetes/in_pod/turnstile.h"

#include <gtest/gtest.h>

#include <vector>

#include "base/manual_loop.h"

namespace berth::backends::kubernetes {
namespace {

TEST(TurnstileTest, AdmitsInOrderAsPlacesComeFree) {
  ManualLoop loop;
  Turnstile turnstile(loop, 2);
  std::vector<int> entered;
  std::vector<Subscription> tickets(5);
  for (int i = 0; i < 5; ++i) tickets[i] = turnstile.Queue([&, i] { entered.push_back(i); });
  loop.RunReady();
  EXPECT_EQ(entered, (std::vector{0, 1}));

  // One that leaves the line frees no place.
  tickets[2].reset();
  loop.RunReady();
  EXPECT_EQ(entered, (std::vector{0, 1}));

  tickets[0].reset();
  loop.RunReady();
  EXPECT_EQ(entered, (std::vector{0, 1, 3}));
}

}  // namespace
}  // namespace berth::backends::kubernetes
