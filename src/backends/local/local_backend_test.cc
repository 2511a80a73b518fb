// The backend with the real shim, in states that a whole server seldom reaches.

#include "backends/local/local_backend.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "backends/local/machine.h"
#include "backends/local/scratch_folder.h"
#include "base/text.h"

namespace berth::backends::local {
namespace {

using internal::Ended;
using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::HasSubstr;

int64_t MicrosFromNow(Duration delay) { return (WallClock() + delay).time_since_epoch().count(); }

class LocalBackendTest : public testing::Test {
 protected:
  struct Seen {
    std::string out;
    std::string cursor;
    std::optional<Ended> ended;
  };

  LocalBackendTest() { Restart(); }

  void Restart(const std::string& shim = *SiblingProgram("../berth-shim")) {
    backend_.reset();
    seen_.clear();
    backend_ = *OpenLocalBackend(loop_, {.folder = replicas_, .shim = shim});
    backend_->Connect([this](const internal::Event& event) { Record(event); });
  }

  void Record(const internal::Event& event) {
    if (event.has_output()) {
      Seen& seen = seen_[event.output().replica()];
      EXPECT_FALSE(seen.ended);
      seen.out += event.output().data();
      seen.cursor = event.output().cursor();
      if (saving_) loop_.Post([this, replica = event.output().replica()] { Save(replica); });
    } else if (event.has_ended()) {
      EXPECT_FALSE(std::exchange(seen_[event.ended().replica()].ended, event.ended()));
    }
  }

  void Describe(const std::string& script, int replicas = 1) {
    start_.mutable_key()->set_job(1);
    start_.set_start_micros(MicrosFromNow({}));
    start_.set_grace_micros(100'000);
    start_.mutable_submitter()->set_workdir(folder_.path());
    v1::Role& role = *start_.add_roles()->mutable_spec();
    role.set_name("main");
    role.set_replicas(replicas);
    for (const char* word : {"sh", "-c", script.c_str()}) role.add_command(word);
    for (int rank = 0; rank < replicas; ++rank) {
      internal::Start::Replica& replica = *start_.add_replicas();
      replica.set_rank(rank);
      replica.set_node(FindMachine().name);
    }
  }

  void Send(const auto& fill) {
    internal::Command command;
    fill(command);
    backend_->Send(command);
  }

  void Start() {
    Send([&](auto& command) { *command.mutable_start() = start_; });
  }

  void Resume() {
    start_.set_resumed(true);
    Start();
  }

  void Stop() {
    Send([&](auto& command) { *command.mutable_stop()->mutable_key() = start_.key(); });
  }

  void Save(uint32_t replica) {
    Send([&](auto& command) {
      internal::OutputSaved& saved = *command.mutable_output_saved();
      *saved.mutable_key() = start_.key();
      saved.set_replica(replica);
      saved.set_cursor(seen_[replica].cursor);
    });
  }

  void RunFor(Duration duration) {
    const Subscription timer = loop_.After(duration, [this] { loop_.Stop(); });
    loop_.Run();
  }

  void RunUntil(const std::function<bool()>& condition) {
    const Time deadline = WallClock() + seconds(60);
    while (!condition() && WallClock() < deadline) RunFor(milliseconds(2));
    ASSERT_TRUE(condition());
  }

  Ended End(uint32_t replica = 0) {
    RunUntil([&] { return seen_[replica].ended.has_value(); });
    return seen_[replica].ended.value_or(Ended());
  }

  std::string FirstLine(uint32_t replica = 0) {
    RunUntil([&] { return seen_[replica].out.contains('\n'); });
    return std::string(Split(seen_[replica].out, '\n')[0]);
  }

  int64_t DiskBytes() const {
    int64_t bytes = 0;
    for (const auto& entry : std::filesystem::directory_iterator(replicas_)) {
      struct stat file{};
      if (stat(entry.path().c_str(), &file) == 0) bytes += file.st_blocks * 512;
    }
    return bytes;
  }

  static bool Runs(const std::string& pid) {
    return !ReadFile("/proc/" + pid + "/cmdline").value_or("").empty();
  }

  const ScratchFolder folder_;
  const std::string replicas_ = folder_.path() + "/replicas";
  net::EventLoop loop_;
  std::unique_ptr<control::Backend> backend_;
  internal::Start start_;
  std::map<uint32_t, Seen> seen_;
  bool saving_ = true;
};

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
  Send([&](auto& command) { *command.mutable_forget() = start_.key(); });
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
