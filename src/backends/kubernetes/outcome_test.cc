#include "backends/kubernetes/outcome.h"

#include <gtest/gtest.h>

namespace berth::backends::kubernetes {
namespace {

using internal::Ended;

std::optional<Ended> Judge(std::string_view status, std::string_view state, bool stopping = false) {
  const kube::JsonDocument pod(
      fmt::format(R"({{"status":{{{},"containerStatuses":[{{"name":"main","state":{{{}}}}}]}}}})",
                  status, state));
  EXPECT_TRUE(pod.root());
  return Outcome(ReadOwnPod(pod.root()), stopping);
}

constexpr std::string_view kPending = R"("phase":"Pending")";
constexpr std::string_view kFailed = R"("phase":"Failed")";
constexpr std::string_view kKilled = R"("terminated":{"exitCode":137,"reason":"Error"})";

TEST(OutcomeTest, OnlyErrorsThatCannotClearEndAWait) {
  EXPECT_FALSE(Judge(kPending, R"("waiting":{"reason":"ErrImagePull","message":"i/o timeout"})"));
  for (const char* state :
       {R"("waiting":{"reason":"InvalidImageName"})",
        R"("waiting":{"reason":"ErrImagePull","message":"rpc error: code = NotFound"})"}) {
    EXPECT_EQ(Judge(kPending, state).value().cause(), Ended::START_FAILED);
  }
}

TEST(OutcomeTest, TheCauseComesWithThePhase) {
  EXPECT_FALSE(Judge(R"("phase":"Running")", kKilled));
  const Ended ended = Judge(R"("phase":"Failed","reason":"Evicted")", kKilled).value();
  EXPECT_EQ(ended.cause(), Ended::LOST);
  EXPECT_EQ(ended.signal(), 9);
}

TEST(OutcomeTest, AStopThatCameTooLateIsNotTheCause) {
  constexpr std::string_view kDeadline = R"("phase":"Failed","reason":"DeadlineExceeded")";
  EXPECT_EQ(Judge(kFailed, kKilled, true).value().cause(), Ended::EXITED);
  EXPECT_EQ(Judge(kDeadline, kKilled, true).value().cause(), Ended::STOPPED);
  EXPECT_EQ(Judge(kDeadline, kKilled).value().cause(), Ended::TIME_LIMIT);
}

TEST(OutcomeTest, TheKubeletsGuessIsNoExitCode) {
  const Ended ended =
      Judge(kFailed, R"("terminated":{"exitCode":137,"reason":"ContainerStatusUnknown"})").value();
  EXPECT_EQ(ended.cause(), Ended::LOST);
  EXPECT_FALSE(ended.has_exit_code() || ended.has_signal());
}

}  // namespace
}  // namespace berth::backends::kubernetes
