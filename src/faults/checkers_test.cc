#include "faults/checkers.h"

#include <gmock/gmock.h>

namespace berth::faults {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

// Job 1 is a gang of two that each wrote a line, and succeeded in its second attempt.
class Checkers : public testing::Test {
 protected:
  void SetUp() override {
    history_.submissions.push_back({.name = "s0", .acknowledgements = {{1}}});
    job().set_name("s0");
    job().set_state(v1::Job::succeeded);
    for (uint32_t attempt = 0; attempt < 2; ++attempt) {
      job().add_attempts()->set_number(attempt);
      for (int rank = 0; rank < 2; ++rank) AddReplica(attempt, rank);
    }
    v1::Event& event = history_.events.emplace_back(Sighting{.time = 300s}).event;
    event.set_sequence(1);
    event.set_job_id(1);
    event.set_state(v1::Job::succeeded);
    history_.end = 400s;
  }

  v1::Job& job() { return history_.jobs[1]; }
  faults::Run& run(int attempt, int rank) { return history_.runs.at((2 * attempt) + rank); }

  std::vector<std::string_view> Failing() const {
    std::vector<std::string_view> names;
    for (const Violation& violation : Check(history_)) names.push_back(violation.checker);
    return names;
  }

  History history_;

 private:
  void AddReplica(uint32_t attempt, int rank) {
    history_.runs.push_back({.job = 1,
                             .attempt = attempt,
                             .replica = rank,
                             .gang_size = 2,
                             .job_name = "s0",
                             .node = attempt == 0 ? "a" : "b",
                             .cpu_milli = kNodeCpuMilli / 2,
                             .gpu_milli = 500,
                             .devices = {0},
                             .start = attempt * 100s,
                             .end = (attempt + 1) * 100s,
                             .succeeded = attempt == 1,
                             .lines = 1});
    v1::Replica& replica = *job().mutable_attempts()->rbegin()->add_replicas();
    replica.set_rank(rank);
    replica.set_state(v1::Replica::ended);
    v1::LogChunk& chunk = history_.logs[1].emplace_back();
    chunk.set_attempt(attempt);
    chunk.set_rank(rank);
    chunk.set_data(LineOf(1, attempt, rank, 0));
  }
};

TEST_F(Checkers, PassASoundHistory) { EXPECT_THAT(Failing(), IsEmpty()); }

TEST_F(Checkers, FindAnAcknowledgementOfAJobThatIsGone) {
  history_.submissions.push_back({.name = "s1", .acknowledgements = {{1}}});
  EXPECT_THAT(Failing(), ElementsAre("lost-job"));
}

TEST_F(Checkers, FindASubmissionThatMadeTwoJobs) {
  history_.jobs[2].set_name("s0");
  history_.jobs[2].set_state(v1::Job::cancelled);
  EXPECT_THAT(Failing(), ElementsAre("doubled-job"));
}

TEST_F(Checkers, FindAttemptsThatOverlapUnlessOneWasGivenUp) {
  run(0, 0).end = 101s;
  EXPECT_THAT(Failing(), ElementsAre("ran-twice"));
  run(0, 0).given_up = true;
  EXPECT_THAT(Failing(), IsEmpty());
}

TEST_F(Checkers, FindTooMuchOnADeviceOrANode) {
  run(0, 0).gpu_milli = 501;
  EXPECT_THAT(Failing(), ElementsAre("over-full"));
  run(0, 0).devices = {1};
  EXPECT_THAT(Failing(), IsEmpty());
  ++run(1, 1).cpu_milli;
  EXPECT_THAT(Failing(), ElementsAre("over-full"));
}

TEST_F(Checkers, FindAHalfGangOnceFaultsHaveStopped) {
  run(0, 1).end = 10s;
  EXPECT_THAT(Failing(), ElementsAre("half-gang"));
  history_.calm = 50s;
  EXPECT_THAT(Failing(), IsEmpty());
  run(1, 1).start = 190s;
  EXPECT_THAT(Failing(), ElementsAre("half-gang"));
}

TEST_F(Checkers, FindAJobThatNeverEnds) {
  history_.jobs[2].set_state(v1::Job::queued);
  EXPECT_THAT(Failing(), ElementsAre("unfinished"));
}

TEST_F(Checkers, FindAJobThatCameBackUnlessItWasRequeued) {
  history_.events[0].time = 100s;
  EXPECT_THAT(Failing(), ElementsAre("came-back"));
  history_.events.clear();
  history_.cancelled.emplace(1, 1);
  EXPECT_THAT(Failing(), ElementsAre("came-back"));
  history_.requeued.insert(1);
  EXPECT_THAT(Failing(), IsEmpty());
}

TEST_F(Checkers, FindAGapInEvents) {
  history_.events[0].event.set_sequence(2);
  EXPECT_THAT(Failing(), ElementsAre("events"));
}

TEST_F(Checkers, FindASuccessThatWasNone) {
  run(1, 1).succeeded = false;
  EXPECT_THAT(Failing(), ElementsAre("false-success"));
}

TEST_F(Checkers, FindOutputThatCannotBeRead) {
  history_.logs.clear();
  EXPECT_THAT(Failing(), ElementsAre("output"));
}

TEST_F(Checkers, FindOutputThatIsDoubledOrMissingUnlessItsReplicaWasLost) {
  std::vector<v1::LogChunk>& chunks = history_.logs[1];
  chunks.push_back(chunks[0]);
  EXPECT_THAT(Failing(), ElementsAre("output"));
  chunks.resize(3);
  EXPECT_THAT(Failing(), ElementsAre("output"));
  job().mutable_attempts(1)->mutable_replicas(1)->set_reason("lost");
  EXPECT_THAT(Failing(), IsEmpty());
}

}  // namespace
}  // namespace berth::faults
