// The backend with the real shim, in states that a whole server seldom reaches.

#include <csignal>

#include "backends/local/testing/backend_fixture.h"

namespace berth::backends::local {
namespace {

TEST_F(LocalBackendTest, RepeatedStartsRunOnceAndForgetLeavesNothing) {
  Describe("echo ran >> runs; echo hello; exit 3");
  Start();
  Start();
  EXPECT_EQ(End().exit_code(), 3);
  Restart();
  Resume();
  EXPECT_EQ(End().exit_code(), 3);
  EXPECT_EQ(seen_[0].out, "hello\n");
  EXPECT_EQ(folder_.Read("runs"), "ran\n");
  Forget();
  RunUntil([&] { return std::filesystem::is_empty(replicas_); });
}

TEST_F(LocalBackendTest, AdoptionGoesOnFromTheCursor) {
  Describe("echo one; until [ -e go ]; do sleep 0.01; done; echo two");
  Start();
  EXPECT_EQ(FirstLine(), "one");
  start_.mutable_replicas(0)->set_state(v1::Replica::running);
  start_.mutable_replicas(0)->set_output_cursor(seen_[0].cursor);
  Restart();
  Resume();
  folder_.Write("go");
  EXPECT_EQ(End().cause(), Ended::EXITED);
  EXPECT_EQ(seen_[0].out, "two\n");
}

TEST_F(LocalBackendTest, AHalfStartedGangIsCompletedOnItsPort) {
  Describe("echo $MASTER_PORT; sleep 100", 2);
  start_.mutable_replicas()->RemoveLast();
  Start();
  const std::string port = FirstLine();
  Restart();
  start_.add_replicas()->set_rank(1);
  Resume();
  EXPECT_EQ(FirstLine(1), port);
  Stop();
  EXPECT_EQ(End(0).signal(), SIGTERM);
  EXPECT_EQ(End(1).cause(), Ended::STOPPED);
}

TEST_F(LocalBackendTest, WhatMayHaveRunIsNeverStartedAgain) {
  Describe("echo ran >> runs");
  start_.mutable_replicas(0)->set_state(v1::Replica::running);
  Resume();
  EXPECT_EQ(End().cause(), Ended::LOST);

  Restart();
  start_.mutable_replicas(0)->set_state(v1::Replica::starting);
  start_.set_start_micros(1);
  Resume();
  EXPECT_THAT(End().message(), HasSubstr("machine was restarted"));
  EXPECT_EQ(folder_.Read("runs"), "");
}

TEST_F(LocalBackendTest, AStoppingAttemptStartsNothing) {
  Describe("echo ran >> runs");
  start_.set_stopping(true);
  Resume();
  EXPECT_EQ(End().cause(), Ended::STOPPED);
  EXPECT_EQ(folder_.Read("runs"), "");
}

TEST_F(LocalBackendTest, AChangedDeadlineHoldsWithoutAServer) {
  Describe("echo $$; exec sleep 100");
  start_.set_deadline_micros(MicrosFromNow(seconds(1000)));
  Start();
  const std::string pid = FirstLine();
  start_.set_deadline_micros(MicrosFromNow(milliseconds(100)));
  Start();
  backend_.reset();
  RunUntil([&] { return !Runs(pid); });
  Restart();
  Resume();
  EXPECT_EQ(End().cause(), Ended::TIME_LIMIT);
}

TEST_F(LocalBackendTest, AFloodWaitsAtItsSourceAndSavedOutputLeavesTheDisk) {
  constexpr int64_t kMegabyte = 1 << 20;
  Describe("head -c 40M /dev/zero; touch written; sleep 100");
  saving_ = false;
  Start();
  RunUntil([&] { return DiskBytes() >= 8 * kMegabyte; });
  RunFor(milliseconds(200));
  EXPECT_LT(DiskBytes(), 9 * kMegabyte);
  EXPECT_LT(seen_[0].out.size(), kMegabyte);
  EXPECT_FALSE(std::filesystem::exists(folder_.path() + "/written"));

  saving_ = true;
  Save(0);
  RunUntil([&] { return seen_[0].out.size() == 40 * kMegabyte && DiskBytes() < 2 * kMegabyte; });
  Stop();
  End();
}

TEST_F(LocalBackendTest, SweepEndsWhatBelongsToNoJob) {
  Describe("echo $$; exec sleep 100");
  Start();
  const std::string pid = FirstLine();
  Restart();
  Send([](auto& command) { command.mutable_sweep(); });
  RunUntil([&] { return std::filesystem::is_empty(replicas_); });
  EXPECT_FALSE(Runs(pid));
}

TEST_F(LocalBackendTest, AMissingShimFailsTheStart) {
  Restart(folder_.path() + "/no-shim");
  Describe("true");
  Start();
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
  EXPECT_THAT(End().message(), HasSubstr("no-shim"));
}

}  // namespace
}  // namespace berth::backends::local
