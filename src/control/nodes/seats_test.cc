#include "control/testing/fleet_fixture.h"

namespace berth::control {
namespace {

class SeatsTest : public FleetTest {
 protected:
  void SetUp() override { Restart(); }

  // The node of the latest answer.
  std::string Want(const std::string& key, int gpus, const std::string& more = "") {
    loop_->Advance(std::chrono::seconds(1));
    Report(fmt::format(R"(seat_wanted {{ pod {{ key: "{}" endless: true relet: true
                                               demand {{ gpu_milli: {}000 }} }} {} }})",
                       key, gpus, more));
    return Seat(key);
  }

  std::string Seat(const std::string& key) {
    loop_->Advance(std::chrono::seconds(1));
    std::string node = "unanswered";
    for (const internal::Command& command : Sent(internal::Command::kSeat)) {
      if (command.seat().key() == key) node = command.seat().node();
    }
    return node;
  }
};

TEST_F(SeatsTest, WorkersFillTheServersOwnNodesWhateverIsGuaranteed) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "default", "guarantee": {"gpus": 24}}],
                            "pools": [{"name": "lab", "priority": 1}]})"));
  Join("outside", "lab");
  EXPECT_EQ(Want("first", 8), "a");
  EXPECT_EQ(Want("second", 8), "b");
  EXPECT_EQ(Want("third", 8), "");
  Report(R"(occupant_gone: "first")");
  EXPECT_EQ(Seat("third"), "a");
}

TEST_F(SeatsTest, AWorkerTakesNoRoomThatAJobHasReserved) {
  const JobId running = Submit(R"("gpus": 8, "time": "1h")");
  const JobId waiting = Submit(R"("replicas": 2, "gpus": 8, "priority": -5)");
  EXPECT_EQ(Want("worker", 1), "");
  Ended(running);
  EXPECT_EQ(State(waiting), v1::Job::starting);
  EXPECT_EQ(Seat("worker"), "");
}

TEST_F(SeatsTest, AWorkerNeedsItsGpuTypeOrANodeThatNamesNone) {
  EXPECT_EQ(Want("worker", 1, R"(gpu_type: "l4")"), "");
  Report(R"(node { name: "unlabelled" gpus: "" })");
  EXPECT_EQ(Seat("worker"), "unlabelled");
}

TEST_F(SeatsTest, AWorkerMustSelectAPoolThatTakesOnlySomeJobs) {
  ASSERT_TRUE(Configure(R"({"pools": [
      {"name": "spot", "priority": 1, "preemptible": true, "nodeSelector": {"spot": "yes"}}]})"));
  AddNode("cheap", R"(labels { key: "spot" value: "yes" })");
  EXPECT_EQ(Want("any", 1), "a");
  Report(R"(seat_wanted { pod { key: "chosen" demand { gpu_milli: 1000 }
                                rules { node_selector { key: "spot" value: "yes" } } } })");
  EXPECT_EQ(Seat("chosen"), "cheap");
}

TEST_F(SeatsTest, APodThatIsGoneGetsNoSeat) {
  const JobId running = Submit(kWholeCluster);
  EXPECT_EQ(Want("worker", 1), "");
  Report(R"(occupant_gone: "worker")");
  Ended(running, 0);
  Ended(running, 1);
  EXPECT_EQ(Seat("worker"), "");
}

}  // namespace
}  // namespace berth::control
