// Ports, warnings and uploads, with the real shim.

#include <csignal>

#include "backends/local/ports.h"
#include "backends/local/testing/backend_fixture.h"
#include "base/process.h"

namespace berth::backends::local {
namespace {

namespace fs = std::filesystem;

constexpr const char* kListen = R"(exec python3 -c '
import os, socket, time
print(os.environ["BERTH_PORT"], flush=True)
while not os.path.exists("go"): time.sleep(0.01)
listener = socket.create_server(("", int(os.environ["BERTH_PORT"])))
time.sleep(100)')";

TEST_F(LocalBackendTest, WithoutAPortAReplicaIsFoundAtItsMasterPort) {
  Describe("echo $MASTER_PORT $BERTH_PORT");
  Start();
  End();
  EXPECT_EQ(seen_[0].started->address(), "localhost");
  EXPECT_EQ(std::to_string(seen_[0].started->port()), FirstLine());
  EXPECT_FALSE(seen_[0].ready);
}

TEST_F(LocalBackendTest, EachReplicaIsReadyOnItsOwnPortAlsoAfterARestart) {
  Describe(kListen, 2);
  Role().set_port(0);
  Start();
  EXPECT_NE(FirstLine(0), FirstLine(1));
  EXPECT_EQ(std::to_string(seen_[1].started->port()), FirstLine(1));
  EXPECT_FALSE(Ports::Retake(std::stoi(FirstLine(1))).lease);
  EXPECT_FALSE(seen_[0].ready);
  folder_.Write("go");
  for (int server = 0; server < 2; ++server) {
    Restart();
    Resume();
    RunUntil([&] { return seen_[0].ready && seen_[1].ready; });
  }
  Stop();
  End(0);
  End(1);
}

TEST_F(LocalBackendTest, AFixedPortThatIsTakenFailsTheStart) {
  Port port = *Ports("").Take();
  Describe("echo $BERTH_PORT");
  Role().set_port(port.number);
  Start();
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
  EXPECT_THAT(End().message(), HasSubstr(fmt::format("port {} is taken", port.number)));

  port.lease = Fd();
  Restart();
  Start();
  EXPECT_EQ(FirstLine(), std::to_string(port.number));
  End();
}

TEST_F(LocalBackendTest, AWarningReachesOnlyThoseWhoHandleIt) {
  Describe(R"(
      [ $RANK = 0 ] || { echo deaf; exec sleep 100; }
      sh -c 'trap "echo saved; exit" USR1; echo up; while :; do :; done'; echo wrapper)",
           2);
  Start();
  FirstLine(0);
  FirstLine(1);
  Send([&](auto& command) {
    *command.mutable_warn()->mutable_key() = start_.key();
    command.mutable_warn()->set_signal(SIGUSR1);
  });
  EXPECT_EQ(End(0).cause(), Ended::EXITED);
  EXPECT_EQ(seen_[0].out, "up\nsaved\nwrapper\n");
  Stop();
  EXPECT_EQ(End(1).signal(), SIGTERM);
  EXPECT_EQ(seen_[1].out,
            "deaf\nberth: no warning was sent, since no process of this replica handles SIGUSR1\n");
}

class UploadTest : public LocalBackendTest {
 protected:
  UploadTest() {
    folder_.Write("code/sub/note", "synced\n");
    Offer(RunProcess({.argv = {"tar", "-czC", folder_.path() + "/code", "."}}, seconds(60))->out);
  }

  void Offer(const std::string& archive) {
    archive_ = archive;
    start_.mutable_upload()->set_id("code");
    start_.mutable_upload()->set_size(archive.size());
  }

  void Record(const internal::Event& event) override {
    LocalBackendTest::Record(event);
    if (!event.has_upload_wanted()) return;
    ++asked_;
    if (!answering_) return;
    Send([&](auto& command) {
      internal::UploadPart& part = *command.mutable_upload_part() = event.upload_wanted();
      part.set_data(archive_.substr(part.offset(), 100));
      part.set_problem(problem_);
    });
  }

  const std::string work_ = folder_.path() + "/work";
  std::string archive_;
  std::string problem_;
  bool answering_ = true;
  int asked_ = 0;
};

TEST_F(UploadTest, EachReplicaGetsItsOwnCopyUntilItIsForgotten) {
  Describe(
      fmt::format("echo $RANK >> note; cat note; ln -s {}/code out; chmod 500 .", folder_.path()),
      2);
  Role().set_workdir("sub");
  Start();
  End(0);
  End(1);
  EXPECT_EQ(seen_[0].out + seen_[1].out, "synced\n0\nsynced\n1\n");
  EXPECT_TRUE(fs::is_empty(uploads_));
  Forget();
  RunUntil([&] { return fs::is_empty(work_) && fs::is_empty(replicas_); });
  EXPECT_EQ(folder_.Read("code/sub/note"), "synced\n");
}

TEST_F(UploadTest, ItsOwnerUnpacksItAndAloneCanReachIt) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can run a job as someone else";
  Describe("stat -c %u $PWD/sub/note; stat -c '%u %a' $PWD");
  Share();
  Start();
  End();
  EXPECT_EQ(seen_[0].out, "65534\n65534 700\n");
}

TEST_F(UploadTest, WhatCannotBeFetchedOrUnpackedFailsTheStart) {
  Describe("true");
  problem_ = "it has expired";
  Start();
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
  EXPECT_EQ(End().message(), "cannot fetch the synced folder: it has expired");

  Restart();
  problem_.clear();
  Offer(archive_.substr(0, 50));
  Start();
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
  EXPECT_EQ(End().message(), "cannot unpack the synced folder: the archive is cut short");
  EXPECT_FALSE(seen_[0].started);
}

TEST_F(UploadTest, AStopEndsTheFetch) {
  Describe("true");
  answering_ = false;
  Start();
  RunUntil([&] { return asked_ > 0; });
  Stop();
  EXPECT_EQ(End().cause(), Ended::STOPPED);
  EXPECT_TRUE(fs::is_empty(uploads_));
}

TEST_F(UploadTest, TheNextServerFetchesOnlyWhatItStillNeedsAndSweepsTheRest) {
  Describe("cat sub/note; sleep 100");
  answering_ = false;
  Start();
  RunUntil([&] { return asked_ > 0; });
  Restart();
  answering_ = true;
  Resume();
  EXPECT_EQ(FirstLine(), "synced");

  Restart();
  answering_ = false;
  Resume();
  EXPECT_EQ(FirstLine(), "synced");

  Restart();
  folder_.Write("work/without-a-journal/file");
  Send([](auto& command) { command.mutable_sweep(); });
  RunUntil([&] { return fs::is_empty(work_) && fs::is_empty(replicas_); });
}

}  // namespace
}  // namespace berth::backends::local
