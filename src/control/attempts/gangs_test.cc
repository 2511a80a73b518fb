// Jobs whose command runs on replica 0 alone.

#include "control/testing/service_fixture.h"
#include "schema/slurm_rules.h"

namespace berth::control {
namespace {

class GangsTest : public ServiceTest {
 protected:
  JobId RunScript(std::string_view more = "") {
    const JobId id = Submit(fmt::format(R"("replicas": 2, "slurm": {{"script": "#!/a"{}}})", more));
    Started(id, 0);
    Started(id, 1);
    return id;
  }

  const std::string requeue_ = fmt::format("exit_code: {}", schema::kExitRequeue);
};

TEST_F(GangsTest, TheFirstReplicaDecidesTheEnd) {
  const JobId id = Submit(R"("replicas": 2, "mpi": true)");
  Ended(id, 0);
  EXPECT_EQ(State(id), v1::Job::stopping);
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::succeeded);
}

TEST_F(GangsTest, EachAttemptHasASecretThatOutlivesTheServerAndIsNotShown) {
  const JobId id = RunScript();
  const std::string first = LastStart().gang_secret();
  EXPECT_EQ(first.size(), 32U);
  Restart();
  EXPECT_EQ(LastStart().gang_secret(), first);
  EXPECT_FALSE(Job(id).SerializeAsString().contains(first));
  Ended(id, 1, "cause: LOST");
  Ended(id, 0, "cause: STOPPED");
  EXPECT_EQ(LastStart().key().attempt(), 1U);
  EXPECT_NE(LastStart().gang_secret(), first);
  caller_.name = "bob";
  EXPECT_FALSE(Job(id).spec().slurm().has_script());
}

TEST_F(GangsTest, AScriptRequeuesItselfEvenAtItsLimitButNotWhenCancelled) {
  const JobId id = RunScript();
  Ended(id, 1, "cause: TIME_LIMIT");
  Ended(id, 0, "cause: TIME_LIMIT " + requeue_);
  EXPECT_EQ(LastStart().key().attempt(), 1U);
  EXPECT_EQ(Job(id).attempts(0).reason(), "requeued");
  ASSERT_TRUE(Call(&Service::CancelJob, About(id)));
  Ended(id, 0, "cause: STOPPED " + requeue_);
  Ended(id, 1, "cause: STOPPED");
  EXPECT_EQ(State(id), v1::Job::cancelled);
}

TEST_F(GangsTest, WithoutRequeueALossIsTheEnd) {
  const JobId id = RunScript(R"(, "requeue": false)");
  Ended(id, 1, "cause: LOST");
  Ended(id, 0, "cause: STOPPED");
  EXPECT_EQ(Job(id).reason(), "lost");
}

TEST_F(GangsTest, NoOtherJobJoinsAnExclusiveOne) {
  const JobId small = Submit();
  const JobId whole = Submit(R"("replicas": 2, "exclusive": true)");
  EXPECT_EQ(State(whole), v1::Job::queued);
  Ended(small);
  EXPECT_EQ(State(whole), v1::Job::starting);
  EXPECT_EQ(State(Submit(R"("cpu": "0.1")")), v1::Job::queued);
}

}  // namespace
}  // namespace berth::control
