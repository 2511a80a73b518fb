// The backend as one machine of several, behind an agent.

#include <csignal>

#include "backends/local/accounts.h"
#include "backends/local/ports.h"
#include "backends/local/testing/backend_fixture.h"
#include "shim/lease.h"

namespace berth::backends::local {
namespace {

using Place = LocalOptions::Place;
using testing::EndsWith;

class AgentMachineTest : public LocalBackendTest {
 protected:
  AgentMachineTest() {
    place_ = Place::kAgent;
    Restart();
  }

  void Record(const internal::Event& event) override {
    if (event.has_site()) site_ = event.site();
    EXPECT_TRUE(site_) << "the site comes first";
    LocalBackendTest::Record(event);
  }

  // Returns its end.
  int64_t Lease(Duration length) {
    const int64_t end = shim::BootMicros() + length.count();
    Send([&](auto& command) { command.mutable_lease()->set_end_boot_micros(end); });
    return end;
  }

  void StartLeased(const std::string& script) {
    Describe(script);
    start_.set_leased(true);
    Lease(seconds(1000));
    Start();
  }

  void UseEngine(const std::string& script) {
    folder_.Write("engine", "#!/bin/sh\n" + script);
    chmod((folder_.path() + "/engine").c_str(), 0700);
    Send([&](auto& command) {
      command.mutable_configure()->mutable_machine()->mutable_containers()->set_engine(
          folder_.path() + "/engine");
    });
  }

  // Replica `here` of two runs on this machine.
  void DescribeGang(int here, int port) {
    Describe("echo $RANK $BERTH_HOSTS $MASTER_ADDR:$MASTER_PORT", 2);
    start_.set_master_port(port);
    for (int i = 0; i < 2; ++i) {
      start_.mutable_replicas(i)->set_address(fmt::format("192.0.2.{}", i + 1));
      start_.mutable_replicas(i)->set_elsewhere(i != here);
    }
  }

  std::optional<internal::Site> site_;
};

TEST_F(AgentMachineTest, RunsOnlyItsOwnPartOfAGang) {
  // Rank 0's machine listens there, so it does not matter that the port is taken on this one.
  const Port port = *Ports("").Take();
  DescribeGang(1, port.number);
  Start();
  EXPECT_EQ(End(1).exit_code(), 0);
  EXPECT_EQ(seen_[1].out, fmt::format("1 192.0.2.1,192.0.2.2 192.0.2.1:{}\n", port.number));
  EXPECT_EQ(seen_[1].started->address(), "192.0.2.2");
  Restart();
  Resume();
  End(1);
  EXPECT_FALSE(seen_.contains(0));
}

TEST_F(AgentMachineTest, AGangWhosePortIsTakenIsLostAndNotFailed) {
  const Port port = *Ports("").Take();
  DescribeGang(0, port.number);
  Start();
  EXPECT_EQ(End().cause(), Ended::LOST);
  EXPECT_THAT(End().message(), HasSubstr(std::to_string(port.number)));
}

TEST_F(AgentMachineTest, ALoneReplicaHasTheMachinesAddress) {
  Send([](auto& command) {
    v1::MachineConfig& machine = *command.mutable_configure()->mutable_machine();
    machine.set_address("192.0.2.9");
    machine.mutable_containers()->set_engine("none");
  });
  Describe("echo $MASTER_ADDR");
  Start();
  EXPECT_EQ(FirstLine(), "localhost");
  EXPECT_EQ(seen_[0].started->address(), "192.0.2.9");
  EXPECT_EQ(site_->address(), "192.0.2.9");
}

TEST_F(AgentMachineTest, ALeaseEndsTheReplicaWithoutAnAgent) {
  StartLeased("trap '' TERM; echo $$; exec sleep 100");
  const std::string pid = FirstLine();
  Lease(milliseconds(500));
  backend_.reset();
  RunUntil([&] { return !Runs(pid); });
  Restart();
  Lease(seconds(1000));
  Resume();
  EXPECT_EQ(End().cause(), Ended::LOST);
  EXPECT_EQ(End().signal(), SIGKILL);
  EXPECT_THAT(End().message(), HasSubstr("lease ran out"));
}

TEST_F(AgentMachineTest, SigtermComesAGraceBeforeTheLeaseEnds) {
  Describe("sleep 100 & trap 'echo saved; exit' TERM; echo up; wait");
  start_.set_leased(true);
  start_.set_grace_micros(Duration(seconds(500)).count());
  Lease(seconds(1000));
  Start();
  FirstLine();
  Lease(seconds(500));
  EXPECT_EQ(End().cause(), Ended::LOST);
  EXPECT_EQ(seen_[0].out, "up\nsaved\n");
}

TEST_F(AgentMachineTest, TheLeaseCutsTheGraceOfAStopShort) {
  Describe("trap 'echo' TERM; echo up; while :; do sleep 1; done");
  start_.set_leased(true);
  start_.set_grace_micros(Duration(seconds(500)).count());
  Lease(seconds(1000));
  Start();
  FirstLine();
  Stop();
  RunUntil([&] { return seen_[0].out.size() > 3; });
  Lease({});
  EXPECT_EQ(End().cause(), Ended::STOPPED);
  EXPECT_EQ(End().signal(), SIGKILL);
}

TEST_F(AgentMachineTest, NothingStartsPastItsLease) {
  Describe("echo ran >> runs");
  start_.set_leased(true);
  Start();
  EXPECT_EQ(End().cause(), Ended::LOST);
  EXPECT_EQ(folder_.Read("runs"), "");
}

TEST_F(AgentMachineTest, ALeaseLeavesOtherReplicasAlone) {
  Describe("echo up; until [ -e go ]; do sleep 0.01; done");
  Start();
  FirstLine();
  Lease({});
  RunFor(milliseconds(50));
  folder_.Write("go");
  EXPECT_EQ(End().cause(), Ended::EXITED);
}

TEST_F(AgentMachineTest, FoldersThatAreMissingHereAreReplacedAloud) {
  Describe("echo \"$TMPDIR $HOME $KEPT\"; [ $PWD = $(pwd -P) ]");
  v1::Submitter& submitter = *start_.mutable_submitter();
  submitter.set_workdir("/no/such/folder");
  for (const char* entry : {"TMPDIR=/no/such/tmp", "HOME=/no/such/home", "KEPT=yes",
                            "PATH=/usr/bin:/bin", "PWD=/no/such/folder"}) {
    submitter.add_env(entry);
  }
  Start();
  EXPECT_EQ(End().exit_code(), 0);
  EXPECT_THAT(seen_[0].out, HasSubstr("cannot use the folder \"/no/such/folder\" on this machine"));
  EXPECT_THAT(seen_[0].out, HasSubstr("cannot use TMPDIR \"/no/such/tmp\""));
  EXPECT_THAT(seen_[0].out, HasSubstr(fmt::format("/tmp {} yes\n", FindAccount(geteuid())->home)));
}

TEST_F(AgentMachineTest, AWorkdirThatTheJobNamesIsNeverReplaced) {
  Describe("true");
  Role().set_workdir("/no/such/folder");
  Start();
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
}

TEST_F(AgentMachineTest, ASharedMachineGoesByTheOwnersName) {
  if (geteuid() != 0) GTEST_SKIP() << "only root runs others' jobs";
  accounts_ = internal::Site::SHARED;
  Describe("id -un");
  start_.set_uid(0);
  start_.mutable_submitter()->set_workdir("/");
  const auto run_as = [this](const char* owner) {
    Restart();
    start_.set_owner(owner);
    start_.mutable_key()->set_job(start_.key().job() + 1);
    Start();
    return End().message() + seen_[0].out;
  };
  EXPECT_EQ(run_as("nobody"), "nobody\n");
  EXPECT_THAT(run_as("root"), HasSubstr("runs no job as root"));
  EXPECT_THAT(run_as("no-such-user"), HasSubstr("no account named no-such-user"));
}

TEST_F(AgentMachineTest, AWorkerPassesOnItsOwnSurroundingsWithoutItsToken) {
  setenv("FROM_THE_IMAGE", "kept", 1);
  setenv("BERTH_TOKEN", "secret", 1);
  place_ = Place::kWorker;
  Restart();
  Describe("echo $FROM_THE_IMAGE $BERTH_TOKEN $SUBMITTED; pwd -P");
  start_.mutable_submitter()->add_env("SUBMITTED=dropped");
  Start();
  End();
  unsetenv("BERTH_TOKEN");
  EXPECT_EQ(seen_[0].out, fmt::format("kept\n{}\n", std::filesystem::current_path().native()));
  EXPECT_EQ(site_->kind(), internal::Site::WORKER);
}

TEST_F(AgentMachineTest, AnImageWaitsUntilTheEngineHasBeenTried) {
  UseEngine(fmt::format("until [ -e {}/go ]; do sleep 0.01; done; echo no daemon >&2; exit 1",
                        folder_.path()));
  Describe("true");
  Role().set_image("localhost/any:1");
  Start();
  RunUntil([&] { return site_.has_value(); });
  EXPECT_FALSE(site_->runs_images());
  folder_.Write("go");
  EXPECT_EQ(End().cause(), Ended::START_FAILED);
  EXPECT_THAT(End().message(), EndsWith("no daemon"));
}

TEST_F(AgentMachineTest, AStopEndsAPullAndTheContainerIsRemoved) {
  UseEngine(fmt::format("echo $1 >> {}/calls; [ $1 != create ] || exec sleep 100", folder_.path()));
  Describe("true");
  Role().set_image("localhost/any:1");
  Start();
  RunUntil([&] { return folder_.Read("calls").contains("create"); });
  EXPECT_TRUE(site_->runs_images());
  Stop();
  EXPECT_EQ(End().cause(), Ended::STOPPED);
  EXPECT_FALSE(seen_[0].started);
  EXPECT_THAT(folder_.Read("calls"), EndsWith("rm\n"));
}

}  // namespace
}  // namespace berth::backends::local
