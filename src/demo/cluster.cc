#include "demo/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/quantity.h"

namespace berth::demo {
namespace {

struct Model {
  const char* gpu_type;
  // Of all nodes.
  int sixths;
  int gpus;
  int64_t cpus;
  int64_t memory_gib;
};

constexpr std::array<Model, 3> kModels = {{
    {"h100", 3, 8, 128, 2048},
    {"a100", 2, 8, 96, 1024},
    {"l40s", 1, 4, 64, 512},
}};

constexpr int kUsualRackNodes = 4;
constexpr int kRacksInBlock = 4;

constexpr const char* kConfig = R"(version: 1
topology:
  levels:
    - {{name: block, label: block}}
    - {{name: rack, label: rack}}
pools:
  - {{name: hopper, nodeSelector: {{gpu: h100}}}}
  - {{name: ampere, nodeSelector: {{gpu: a100}}, priority: 10}}
  - {{name: spot, nodeSelector: {{gpu: l40s}}, priority: 20, preemptible: true}}
queues:
  - {{name: research, guarantee: {{gpus: {0}}}, maxTime: 1d, defaultTime: 4h}}
  - {{name: language, parent: research, weight: 2, guarantee: {{gpus: {1}}}, limit: {{gpus: {2}}}}}
  - {{name: vision, parent: research, guarantee: {{gpus: {3}}}, limit: {{gpus: {4}}}}}
  - {{name: speech, parent: research, guarantee: {{gpus: {5}}}, limit: {{gpus: {6}}}}}
  - {{name: production, guarantee: {{gpus: {5}}}, limit: {{gpus: {3}}}, defaultTime: 1h}}
  - {{name: sweeps, limit: {{gpus: {4}}}, defaultTime: 2h}}
  - {{name: default, guarantee: {{gpus: {7}}}, defaultTime: 10m}}
healing:
  quarantine: {{duration: 12h}}
retention: {{logs: 3d, jobs: 7d}}
limits: {{output: 1Mi}}
)";

}  // namespace

std::vector<internal::Node> Cluster::Nodes() const {
  const int rack_nodes = kUsualRackNodes * gang_factor();
  const size_t digits = std::to_string(nodes / 2).size();
  std::vector<internal::Node> all;
  int sixths = 0;
  int first_block = 1;
  for (const Model& model : kModels) {
    sixths += model.sixths;
    const int count = nodes * sixths / 6 - static_cast<int>(all.size());
    int block = first_block;
    for (int i = 0; i < count; ++i) {
      const int rack = i / rack_nodes;
      block = first_block + rack / kRacksInBlock;
      internal::Node& node = all.emplace_back();
      node.set_name(fmt::format("{}-{:0{}}", model.gpu_type, i + 1, digits));
      auto& labels = *node.mutable_labels();
      labels["gpu"] = model.gpu_type;
      labels["block"] = fmt::format("b{}", block);
      labels["rack"] = fmt::format("b{}-r{}", block, rack % kRacksInBlock + 1);
      (*node.mutable_resources())[std::string(kCpu)] = model.cpus * kMilli;
      (*node.mutable_resources())[std::string(kMemory)] = model.memory_gib * 1024 * 1024 * 1024;
      for (int gpu = 0; gpu < model.gpus; ++gpu) node.add_gpus(model.gpu_type);
    }
    first_block = block + 1;
  }
  return all;
}

std::string Cluster::Config() const {
  // In whole nodes, and rounded down so that the parts never exceed the whole.
  const auto gpus = [this](int usual) { return 8 * std::max(1, usual * nodes / kUsualNodes / 8); };
  return fmt::format(kConfig, gpus(400), gpus(224), gpus(384), gpus(128), gpus(192), gpus(48),
                     gpus(80), gpus(16));
}

}  // namespace berth::demo
