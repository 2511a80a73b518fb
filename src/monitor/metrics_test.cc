#include "monitor/testing/monitor_fixture.h"

namespace berth::monitor {
namespace {

using namespace std::chrono_literals;
using control::JobId;
using control::kWholeCluster;
using control::Service;

class MetricsTest : public MonitorTest {
 protected:
  std::optional<double> Gpus(std::string_view kind) {
    return Value(fmt::format("berth_gpus_{}{{pool='default',gpu_type='NVIDIA-H100-80GB'}}", kind));
  }
  std::optional<double> Waiting(std::string_view reason, std::string_view queue = "default") {
    return Value(fmt::format("berth_jobs_waiting{{queue='{}',reason='{}'}}", queue, reason));
  }
};

TEST_F(MetricsTest, FollowsAJobFromItsWaitToItsEnd) {
  const JobId first = Submit(kWholeCluster);
  const JobId second = Submit(R"("gpus": 3)");
  loop_->Advance(90s);
  EXPECT_EQ(Value("berth_jobs_submitted_total{queue='default'}"), 2);
  EXPECT_EQ(Value("berth_jobs_scheduled_total{queue='default'}"), 1);
  EXPECT_EQ(Value("berth_jobs{queue='default',state='starting'}"), 1);
  EXPECT_EQ(Waiting("resources"), 1);
  EXPECT_EQ(Value("berth_gpus_wanted{queue='default'}"), 3);
  EXPECT_EQ(Value("berth_oldest_waiting_job_age_seconds{queue='default'}"), 90);

  Ended(first, 0);
  Ended(first, 1);
  loop_->Advance(7s);
  Started(second);
  EXPECT_EQ(Value("berth_job_wait_duration_seconds_sum{queue='default'}"), 90);
  EXPECT_EQ(Value("berth_job_wait_duration_seconds_bucket{queue='default',le='60'}"), 1);
  EXPECT_EQ(Value("berth_job_wait_duration_seconds_bucket{queue='default',le='300'}"), 2);
  EXPECT_EQ(Value("berth_job_start_duration_seconds_sum{queue='default'}"), 7);
  EXPECT_EQ(Value("berth_oldest_waiting_job_age_seconds{queue='default'}"), 0);

  Ended(second, 0, "exit_code: 3");
  EXPECT_EQ(Value("berth_jobs_ended_total{queue='default',state='failed',reason='exited'}"), 1);
  EXPECT_EQ(Value("berth_jobs{queue='default',state='running'}"), 0);
  EXPECT_GT(Value("berth_pass_duration_seconds_count"), 0);
}

TEST_F(MetricsTest, GivesEachWaitTheReasonThatTheJobShows) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "small", "limit": {"gpus": 1}}]})"));
  const JobId running = Submit(R"("replicas": 2, "gpus": 5)");
  const JobId scattered = Submit(R"("gpus": 4)");
  const JobId limited = Submit(R"("gpus": 2, "queue": "small")");
  Submit(R"("gpus": 2, "queue": "small")");
  Submit(fmt::format(R"("after": "{}")", running));
  EXPECT_EQ(Job(scattered).reason(), "fragmentation");
  EXPECT_EQ(Waiting("fragmentation"), 1);
  EXPECT_EQ(Waiting(Job(limited).reason(), "small"), 2);
  EXPECT_EQ(Waiting("not_in_line"), 1);

  Crash();
  EXPECT_EQ(Value("berth_jobs{queue='default',state='queued'}"), 2);
  EXPECT_EQ(Value("berth_jobs_submitted_total{queue='default'}"), 0);
}

TEST_F(MetricsTest, DiagnosesOnlyTheLargestGroupsButCountsEveryJob) {
  Submit(kWholeCluster);
  for (int priority = 1; priority <= 140; ++priority) {
    Submit(fmt::format(R"("gpus": 1, "priority": -{})", priority));
  }
  for (int i = 0; i < 5; ++i) Submit(R"("gpus": 1, "priority": -500)");
  EXPECT_EQ(Waiting("resources"), 5 + 127);
  EXPECT_EQ(Waiting("undiagnosed"), 13);
  EXPECT_EQ(Value("berth_gpus_wanted{queue='default'}"), 145);
}

TEST_F(MetricsTest, CountsAnArrayAsItsTasks) {
  Submit(R"("array": "0-2", "gpus": 8)");
  EXPECT_EQ(Value("berth_jobs_submitted_total{queue='default'}"), 3);
  EXPECT_EQ(Value("berth_jobs{queue='default',state='starting'}"), 2);
  EXPECT_EQ(Value("berth_jobs{queue='default',state='running'}"), 0);
  EXPECT_EQ(Waiting("resources"), 1);
}

TEST_F(MetricsTest, TellsIdleGpusFromFragmentedStrandedAndUnavailableOnes) {
  EXPECT_EQ(Gpus("idle"), 16);
  EXPECT_EQ(Gpus("fragmented"), 0);

  // It leaves 8 CPUs, where a GPU's share is 8.
  Submit(R"("gpus": 0.5, "cpu": 56, "memory": "1Gi", "exclude": "b")");
  EXPECT_EQ(Gpus("allocated"), 0.5);
  EXPECT_EQ(Gpus("idle"), 15.5);
  EXPECT_EQ(Gpus("fragmented"), 7.5);
  EXPECT_EQ(Gpus("stranded"), 5.5);

  caller_.role = control::Role::kOperator;
  ASSERT_TRUE(Call(&Service::DrainNode, R"({"name": "b"})"));
  EXPECT_EQ(Gpus("idle"), 7.5);
  EXPECT_EQ(Gpus("unavailable"), 8);
  EXPECT_EQ(Value("berth_nodes{pool='default',state='drained'}"), 1);
}

TEST_F(MetricsTest, SetsUseAgainstQuotasOfAGpuType) {
  ASSERT_TRUE(Configure(R"({"queues": [{"name": "org", "limit": {"gpuTypes": {"h100": 12}}},
      {"name": "team", "parent": "org", "guarantee": {"gpus": 4}}]})"));
  Submit(R"("gpus": 3, "queue": "team")");
  EXPECT_EQ(Value("berth_queue_used{queue='org',resource='gpus/h100'}"), 3);
  EXPECT_EQ(Value("berth_queue_limit{queue='org',resource='gpus/h100'}"), 12);
  EXPECT_EQ(Value("berth_queue_used{queue='team',resource='gpus'}"), 3);
  EXPECT_EQ(Value("berth_queue_guarantee{queue='team',resource='gpus'}"), 4);
}

TEST_F(MetricsTest, CountsEvictionsAndRestarts) {
  const JobId victim = Submit(R"("replicas": 2, "gpus": 8, "preemptible": true)");
  const JobId urgent = Submit(R"("gpus": 8, "priority": 5, "retries": 1)");
  EXPECT_EQ(Value("berth_evictions_total{queue='default',reason='evicted'}"), 1);
  EXPECT_EQ(Waiting("evicting"), 1);
  Ended(victim, 0, "cause: STOPPED");
  Ended(victim, 1, "cause: STOPPED");
  Ended(urgent, 0, "cause: OUT_OF_MEMORY");
  EXPECT_EQ(Value("berth_restarts_total{queue='default',reason='out_of_memory'}"), 1);
  EXPECT_EQ(Value("berth_restarts_total{queue='default',reason='stopped'}"), 0);

  Report(fmt::format(R"(withdrawn {{ key {{ job: {} attempt: 1 }} node: "a" message: "no" }})",
                     urgent));
  EXPECT_EQ(Value("berth_restarts_total{queue='default',reason='lost'}"), 1);
}

TEST_F(MetricsTest, UsersMintNoSeries) {
  AddNode("c", R"(resources { key: "example.com/minted" value: 1 })");
  Submit(R"("name": "minted", "resources": {"example.com/minted": 1})");
  Report(R"(workload { key: "w" name: "minted" namespace: "minted" queue: "minted" })");
  EXPECT_EQ(Value("berth_jobs_submitted_total{queue='(unlisted)'}"), 1);
  EXPECT_THAT(monitor_->FreshMetrics(), testing::Not(testing::HasSubstr("minted")));
  EXPECT_THAT(monitor_->FreshMetrics(), testing::Not(testing::HasSubstr("\"ada\"")));
}

TEST_F(MetricsTest, CountsFailedCommitsCallsAndAgents) {
  const JobId job = Submit();
  store_->SetFull(true);
  Ended(job);
  loop_->Advance(2s);
  EXPECT_EQ(Value("berth_commit_failures_total"), 3);

  monitor_->OnCallEnded("GetJob", std::nullopt);
  monitor_->OnCallEnded("GetJob", ErrorCode::kNotFound);
  EXPECT_EQ(Value("berth_api_calls_total{method='GetJob'}"), 2);
  EXPECT_EQ(Value("berth_api_errors_total{method='GetJob',code='not_found'}"), 1);
  EXPECT_EQ(Value("berth_api_errors_total{method='GetJob',code='internal'}"), 0);

  agents_.emplace_back().set_pool("lab");
  EXPECT_EQ(Value("berth_agents{pool='lab',state='disconnected'}"), 1);
  EXPECT_EQ(Value("berth_agents{pool='lab',state='working'}"), 0);
}

TEST_F(MetricsTest, TheLogTellsOfAnEndOnlyOnceItIsStored) {
  const JobId job = Submit();
  store_->SetFull(true);
  testing::internal::CaptureStderr();
  Ended(job);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::Not(testing::HasSubstr("job=")));
  store_->SetFull(false);
  testing::internal::CaptureStderr();
  loop_->Advance(1s);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::HasSubstr(" info job 1 succeeded job=1 name=work queue=default user=ada "
                                 "state=succeeded reason=completed attempt=0 node=a exit_code=0"));
}

}  // namespace
}  // namespace berth::monitor
