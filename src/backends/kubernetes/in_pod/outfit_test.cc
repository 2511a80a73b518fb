#include "backends/kubernetes/in_pod/outfit.h"

#include <gtest/gtest.h>

#include "kube/pod.h"

namespace berth::backends::kubernetes {
namespace {

constexpr std::string_view kPod = R"({"spec":{
    "initContainers":[{"name":"proxy","restartPolicy":"Always",
                       "resources":{"requests":{"cpu":"1"}}}],
    "containers":[{"name":"agent"},
                  {"name":"main","image":"train","securityContext":{"runAsUser":7},
                   "resources":{"requests":{"cpu":"2","nvidia.com/gpu":"1"}}}]}})";

class OutfitTest : public testing::Test {
 protected:
  OutfitTest() {
    start.add_roles();
    start.add_replicas();
    start.add_replicas()->set_rank(1);
  }

  v1::Role& role() { return *start.mutable_roles(0)->mutable_spec(); }

  kube::Json Fit(int replica = 0) {
    pod.emplace(FitOut(kPod, {"me", "space", {1, 0}}, start, replica, "shared"));
    return pod->root();
  }

  kube::Json Main(int replica = 0) {
    return Fit(replica)["spec"]["containers"].Find("name", "main");
  }

  internal::Start start;
  std::optional<kube::JsonDocument> pod;
};

TEST_F(OutfitTest, APlainJobDependsOnNothing) {
  const kube::Json spec = Fit()["spec"];
  ASSERT_EQ(spec["volumes"].items().size(), 1U);
  EXPECT_TRUE(spec["volumes"].items()[0]["configMap"]["optional"].is_true());
  EXPECT_FALSE(spec["initContainers"].Find("name", kSyncContainer));
  EXPECT_FALSE(Main()["readinessProbe"]);
}

TEST_F(OutfitTest, AnUploadIsUnpackedAsTheReplicasUserAndTakesNoRoom) {
  start.mutable_upload();
  const kube::Json fitted = Fit();
  const kube::Json sync = fitted["spec"]["initContainers"].Find("name", kSyncContainer);
  EXPECT_EQ(sync["securityContext"]["runAsUser"].integer(), 7);
  EXPECT_FALSE(sync["resources"]["requests"]["nvidia.com/gpu"]);
  EXPECT_EQ(kube::PodRequests(fitted), kube::PodRequests(kube::JsonDocument(kPod).root()));

  EXPECT_EQ(Main()["workingDir"].text(), "/berth/work");
  role().set_workdir("src");
  EXPECT_EQ(Main()["workingDir"].text(), "/berth/work/src");
}

TEST_F(OutfitTest, APickedPortIsToldAndProbed) {
  role().set_port(0);
  const uint32_t port = ReplicaPort(start, 1);
  EXPECT_NE(port, ReplicaPort(start, 0));
  EXPECT_EQ(Main(1)["env"].Find("name", "BERTH_PORT")["value"].text(), std::to_string(port));
  EXPECT_EQ(Main(1)["readinessProbe"]["tcpSocket"]["port"].integer(), port);
}

TEST_F(OutfitTest, OnlyTheFirstReplicaHasTheTerminal) {
  start.set_tty(true);
  EXPECT_TRUE(Main(0)["tty"].is_true());
  EXPECT_FALSE(Main(1)["tty"]);
}

}  // namespace
}  // namespace berth::backends::kubernetes
