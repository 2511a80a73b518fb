#include "backends/environment.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

namespace berth::backends {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using Variables = std::map<std::string, std::string>;

Variables EnvironmentOf(int replica) {
  internal::Start start;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(key { job: 7 attempt: 1 }
         roles { spec { name: "trainer" replicas: 2 } request { gpu_milli: 8000 } }
         roles { spec { name: "data-loader" replicas: 1 env { key: "MASTER_PORT" value: "1" } } }
         replicas { role: 0 rank: 0 } replicas { role: 0 rank: 1 } replicas { role: 1 rank: 0 })",
      &start));
  return ReplicaEnvironment(start, replica, {{{"t0", "t1"}, 29500}, {{"d0"}, 29501}});
}

TEST(ReplicaEnvironment, GivesTorchrunAProcessPerGpuAndNoRank) {
  const Variables env = EnvironmentOf(1);
  EXPECT_THAT(env, IsSupersetOf(Variables{{"BERTH_JOB_ID", "7"},
                                          {"BERTH_ATTEMPT", "1"},
                                          {"BERTH_HOSTS", "t0,t1"},
                                          {"BERTH_HOSTS_DATA_LOADER", "d0"},
                                          {"PET_NNODES", "2"},
                                          {"PET_NODE_RANK", "1"},
                                          {"PET_NPROC_PER_NODE", "8"},
                                          {"PET_MASTER_ADDR", "t0"}}));
  EXPECT_THAT(env, Not(Contains(Key("RANK"))));
}

TEST(ReplicaEnvironment, CountsRanksWithinARoleAndLetsTheUserWin) {
  EXPECT_THAT(EnvironmentOf(2), IsSupersetOf(Variables{{"RANK", "0"},
                                                       {"WORLD_SIZE", "1"},
                                                       {"PET_NPROC_PER_NODE", "1"},
                                                       {"MASTER_ADDR", "d0"},
                                                       {"MASTER_PORT", "1"}}));
}

}  // namespace
}  // namespace berth::backends
