#include "backends/local/machine.h"

#include <gmock/gmock.h>

namespace berth::backends::local {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kListing =
    "0, GPU-aaaa-1, NVIDIA H100 80GB HBM3\n"
    "1, GPU-bbbb-2, NVIDIA A100-SXM4-40GB\n"
    "WARNING: infoROM is corrupted at gpu 0000:03:00.0\n"
    "2, GPU-cccc-3, Tesla T4\n";

TEST(Gpus, AllAreUsedUnlessTheServerSeesFewer) {
  EXPECT_THAT(ParseGpus(kListing, std::nullopt).ids, ElementsAre("0", "1", "2"));
  const Gpus some = ParseGpus(kListing, "2, GPU-aaaa");
  EXPECT_THAT(some.ids, ElementsAre("2", "0"));
  EXPECT_THAT(some.products, ElementsAre("Tesla T4", "NVIDIA H100 80GB HBM3"));
}

TEST(Gpus, AnEntryThatNamesNoNewDeviceEndsTheList) {
  EXPECT_THAT(ParseGpus(kListing, "1,-1,0").ids, ElementsAre("1"));
  EXPECT_THAT(ParseGpus(kListing, "1,7,0").ids, ElementsAre("1"));
  EXPECT_THAT(ParseGpus(kListing, "1,GPU-bbbb").ids, ElementsAre("1"));
  const Gpus none = ParseGpus(kListing, "");
  EXPECT_THAT(none.ids, IsEmpty());
  EXPECT_TRUE(none.present);
}

TEST(Gpus, WithoutNvidiaSmiTheServersListStillNamesDeclaredDevices) {
  const Gpus gpus = ParseGpus("", "4,2");
  EXPECT_THAT(gpus.products, IsEmpty());
  EXPECT_THAT((std::vector{gpus.Id(0), gpus.Id(1), gpus.Id(2)}), ElementsAre("4", "2", "5"));
}

TEST(Node, TheConfigOverridesWhatWasFound) {
  const Machine machine{"box", 2000, 1024, "", ParseGpus(kListing, "2")};
  v1::MachineConfig config;
  internal::Node node = DescribeNode(machine, config);
  EXPECT_EQ(node.name(), "box");
  EXPECT_EQ(node.resources().at("cpu"), 2000);
  EXPECT_THAT(node.gpus(), ElementsAre("Tesla T4"));

  config.set_cpu("64");
  config.set_gpus(2);
  (*config.mutable_resources())["licence"] = "3";
  node = DescribeNode(machine, config);
  EXPECT_EQ(node.resources().at("cpu"), 64000);
  EXPECT_EQ(node.resources().at("memory"), 1024);
  EXPECT_EQ(node.resources().at("licence"), 3);
  EXPECT_THAT(node.gpus(), ElementsAre("Tesla T4", ""));

  config.add_gpu_type("h100");
  EXPECT_THAT(DescribeNode(machine, config).gpus(), ElementsAre("h100", "h100"));
  config.add_gpu_type("a100");
  config.clear_gpus();
  EXPECT_THAT(DescribeNode(machine, config).gpus(), ElementsAre("h100", "a100"));
}

}  // namespace
}  // namespace berth::backends::local
