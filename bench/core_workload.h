#pragma once

// Seeded clusters and pods that are as varied as a production GPU cluster's: 15 kinds of node with
// 7 products, and 450 shapes of pod, of which a few are common and most are rare.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/node.h"
#include "core/request.h"

namespace berth::core {

inline constexpr int64_t kGibibyte = int64_t{1} << 30;

class Workload {
 public:
  Workload() {
    std::vector<double> weights;
    for (int rank = 0; rank < kShapes; ++rank) {
      // The first third accept any product, and the rest repeat them with a list of products.
      Role role = rank < kShapes / 3 ? DrawRole() : pods_[Below(1 + Below(kShapes / 3))].roles[0];
      if (rank >= kShapes / 3 && role.gpu_milli > 0) role.gpu_types = DrawTypes();
      role.gpu_types_ranked = false;
      pods_.push_back({.roles = {role}});
      // People ask for a product about as often as there is some to be had.
      weights.push_back(std::min(1.0, 2 * PartThatHolds(role)) /
                        ((rank < kShapes / 3 ? rank : rank - (kShapes / 3)) + 2));
    }
    std::discrete_distribution<uint16_t> shape(weights.begin(), weights.end());
    for (uint16_t& drawn : arrivals_) drawn = shape(random_);
  }

  // Racks have 32 nodes, and blocks 32 racks.
  Node DrawNode(int number) {
    const Kind& kind = kKinds[kind_(random_)];
    return {
        .name = "node-" + std::to_string(number),
        .labels = {{"rack", std::to_string(number / 32)}, {"block", std::to_string(number / 1024)}},
        .resources = {{"cpu", kind.cpus * 1000},
                      {"memory", kind.gibibytes * kGibibyte},
                      {"pods", 110}},
        .gpus = std::vector<std::string>(kind.gpus, kProducts[kind.product])};
  }

  // One pod, from one of 64 users in 8 queues. The result is good until the next call.
  Request& DrawPod() {
    Request& pod = pods_[arrivals_[last_id_ % arrivals_.size()]];
    const size_t user = Below(64);
    pod.id = ++last_id_;
    pod.queue = {'q', static_cast<char>('0' + (user % 8))};
    pod.user = {'u', static_cast<char>('0' + (user % 8)), static_cast<char>('0' + (user / 8))};
    pod.limit = std::chrono::minutes(15 << Below(8));
    return pod;
  }

  size_t Below(size_t bound) { return random_() % bound; }

 private:
  struct Kind {
    int64_t cpus;
    int64_t gibibytes;
    size_t gpus;
    size_t product;
  };

  static constexpr int kShapes = 450;
  static constexpr std::array kProducts = {"g0", "g1", "g2", "g3", "g4", "g5", "g6"};
  static constexpr std::array<Kind, 15> kKinds = {{{96, 384, 8, 0},
                                                   {104, 512, 2, 1},
                                                   {16, 128, 2, 2},
                                                   {128, 768, 8, 3},
                                                   {32, 128, 4, 4},
                                                   {64, 256, 2, 2},
                                                   {96, 768, 8, 5},
                                                   {8, 32, 1, 4},
                                                   {96, 384, 4, 1},
                                                   {48, 384, 4, 5},
                                                   {64, 256, 8, 4},
                                                   {8, 64, 1, 2},
                                                   {12, 64, 2, 2},
                                                   {128, 1024, 1, 6},
                                                   {80, 320, 8, 4}}};

  Role DrawRole() {
    const size_t kind = Below(100);
    int64_t gpu_milli = 1000;
    if (kind < 14) {
      gpu_milli = 0;
    } else if (kind < 54) {
      gpu_milli = 50 + (10 * static_cast<int64_t>(Below(20) * 4 + Below(2)));
    } else if (kind >= 96) {
      gpu_milli = 2000 << Below(3);
    }
    const int64_t scale = std::max<int64_t>(gpu_milli / 1000, 1);
    const auto cpu =
        static_cast<int64_t>(gpu_milli == 0 ? 4000 + Below(28000) : 2000 + Below(13000));
    const auto memory = static_cast<int64_t>(4096 + Below(50000)) << 20;
    return {.resources = {{"cpu", cpu * scale}, {"memory", memory * scale}},
            .gpu_milli = gpu_milli};
  }

  // The part of all GPUs that are on nodes which could hold the replica.
  double PartThatHolds(const Role& role) const {
    double all = 0;
    double holding = 0;
    for (size_t i = 0; i < kKinds.size(); ++i) {
      const Kind& kind = kKinds[i];
      const double gpus = kind_.probabilities()[i] * static_cast<double>(kind.gpus);
      all += gpus;
      if (role.resources[0].value <= kind.cpus * 1000 &&
          role.resources[1].value <= kind.gibibytes * kGibibyte &&
          std::cmp_less_equal(role.gpu_milli, kind.gpus * 1000) &&
          (role.gpu_types.empty() ||
           std::ranges::count(role.gpu_types, kProducts[kind.product]) > 0)) {
        holding += gpus;
      }
    }
    return holding / all;
  }

  std::vector<std::string> DrawTypes() {
    std::vector<std::string> types(1 + Below(1 + Below(4)));
    for (std::string& type : types) type = kProducts[kKinds[kind_(random_)].product];
    return types;
  }

  std::mt19937_64 random_{2023};  // NOLINT(bugprone-random-generator-seed): runs must repeat
  std::discrete_distribution<size_t> kind_{450, 320, 90, 32, 24, 18, 18, 16, 14, 8, 6, 3, 2, 2, 1};
  // Drawn ahead, so that the drawing is not timed.
  std::vector<uint16_t> arrivals_ = std::vector<uint16_t>(1 << 20);
  std::vector<Request> pods_;
  JobId last_id_ = 0;
};

}  // namespace berth::core
