#include "base/process.h"

#include <gmock/gmock.h>

namespace berth {
namespace {

using namespace std::chrono_literals;

TEST(RunProcess, GivesOutputAndExitCode) {
  const auto output =
      RunProcess({.argv = {"sh", "-c", "echo $A; echo no >&2; exit 3"}, .env = {{"A=yes"}}}, 1min);
  ASSERT_TRUE(output);
  EXPECT_EQ(output->out, "yes\n");
  EXPECT_EQ(output->err, "no\n");
  EXPECT_EQ(output->exit_code, 3);
}

TEST(RunProcess, KillsAChildThatOverstays) {
  EXPECT_THAT(RunProcess({.argv = {"sleep", "1000"}}, 10ms).error().message,
              testing::HasSubstr("did not finish"));
}

TEST(RunProcess, SaysThatAProgramIsMissing) {
  EXPECT_EQ(RunProcess({.argv = {"no-such-program"}}, 1min).error().code, ErrorCode::kNotFound);
}

}  // namespace
}  // namespace berth
