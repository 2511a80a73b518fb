#include "backends/kubernetes/manifests.h"

#include <gtest/gtest.h>

#include <limits>
#include <set>

#include "backends/kubernetes/inventory.h"

namespace berth::backends::kubernetes {
namespace {

internal::Start OneOfEach(const std::vector<std::string>& roles) {
  internal::Start start;
  for (const std::string& name : roles) {
    start.add_replicas()->set_role(start.roles_size());
    v1::Role& role = *start.add_roles()->mutable_spec();
    role.set_name(name);
    role.set_replicas(1);
  }
  return start;
}

bool IsDnsLabel(std::string_view name) {
  return !name.empty() && name.size() <= 63 && !name.starts_with('-') && !name.ends_with('-') &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

TEST(NamesTest, AreValidAndDistinctForAnyRoles) {
  const std::string stem(70, 'a');
  const auto start = OneOfEach({stem + "1", stem + "2", "A_b", "a-b", "a-b-2", "-", "é"});
  std::set<std::string> hosts;
  for (int i = 0; i < start.replicas_size(); ++i) {
    EXPECT_TRUE(IsDnsLabel(HostName(start, i))) << HostName(start, i);
    EXPECT_TRUE(hosts.insert(HostName(start, i)).second);
  }
  EXPECT_EQ(HostName(OneOfEach({"trainer", "loader"}), 1), "loader-0");
  const Site site{stem, "", {std::numeric_limits<uint64_t>::max(), 4'000'000'000}};
  EXPECT_TRUE(IsDnsLabel(site.Name()));
}

TEST(ManifestsTest, APodRequestsWhatWasPlanned) {
  auto start = OneOfEach({"main"});
  internal::Demand& request = *start.mutable_roles(0)->mutable_request();
  request.mutable_resources()->insert({{"cpu", 250}, {"memory", 1 << 30}, {"example.com/nic", 2}});
  request.set_gpu_milli(2000);
  const Site site{"id", "team", {7, 1}};
  const kube::JsonDocument pod(Manifests(site, start).Pod(0, "uid"));

  internal::Demand counted = ToDemand(kube::PodRequests(pod.root()));
  EXPECT_FALSE(RaiseDemand(request, counted));
  EXPECT_FALSE(RaiseDemand(counted, request));
  const kube::Json container = pod.root()["spec"]["containers"].items().at(0);
  EXPECT_EQ(kube::ReadResources(container["resources"]["limits"]),
            (kube::Resources{{"example.com/nic", 2}, {"nvidia.com/gpu", 2}}));
  EXPECT_FALSE(container["env"].Find("name", "NVIDIA_VISIBLE_DEVICES"));
  EXPECT_EQ(OwningAttempt(pod.root(), "id"), site.id);
  EXPECT_FALSE(OwningAttempt(pod.root(), "other"));
}

TEST(ManifestsTest, HostListsComeFromTheConfigMapUnlessTheUserSetsThem) {
  auto start = OneOfEach({"a", "b"});
  (*start.mutable_roles(0)->mutable_spec()->mutable_env())["BERTH_HOSTS_B"] = "mine";
  const Site site{"id", "team", {7, 1}};
  const Manifests manifests(site, start);
  const kube::JsonDocument pod(manifests.Pod(0, "uid"));
  const kube::JsonDocument config_map(manifests.ConfigMap("uid"));

  const kube::Json env = pod.root()["spec"]["containers"].items().at(0)["env"];
  const kube::Json key = env.Find("name", "BERTH_HOSTS")["valueFrom"]["configMapKeyRef"]["key"];
  EXPECT_EQ(config_map.root()["data"][key.text()].text(), "a-0.berth-7-1-id");
  EXPECT_EQ(env.Find("name", "BERTH_HOSTS_B")["value"].text(), "mine");
}

}  // namespace
}  // namespace berth::backends::kubernetes
