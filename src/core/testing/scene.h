#pragma once

// Short ways to describe clusters and jobs in tests, and a scheduler with a clock of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "core/scheduler.h"

namespace berth::core {

using std::chrono::hours;
using std::chrono::minutes;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

inline Node GpuNode(const std::string& name, size_t gpus = 8, const Labels& labels = {},
                    const std::string& product = "NVIDIA-H100-80GB-HBM3") {
  return {.name = name,
          .labels = labels,
          .resources = {{"cpu", 96'000}, {"memory", int64_t{768} << 30}},
          .gpus = std::vector(gpus, product)};
}

inline Role Gpus(int64_t gpus, int count = 1) { return {.count = count, .gpu_milli = gpus * 1000}; }
inline Role Cpus(int64_t cpus, int count = 1) {
  return {.count = count, .resources = {{"cpu", cpus * 1000}}};
}
inline Quota GpuQuota(int64_t gpus) { return {.gpu_milli = gpus * 1000}; }

class Scene : public testing::Test {
 protected:
  void Configure(const Policy& policy) {
    const Result<> result = scheduler.Configure(policy);
    ASSERT_TRUE(result) << result.error().message;
  }

  void PutNodes(const std::string& letters) {
    for (const char letter : letters) scheduler.PutNode(GpuNode({letter}));
  }

  // Jobs are numbered from 1, in queue "main" unless they name one.
  JobId Submit(const Role& role, Request request = {}) {
    request.id = requests.size() + 1;
    if (request.queue.empty()) request.queue = "main";
    request.submitted = now;
    request.roles.insert(request.roles.begin(), role);
    scheduler.Enqueue(request);
    return requests.emplace(request.id, request).first->first;
  }

  // Submits a job that must start at once.
  JobId Launch(const Role& role, const Request& request = {}) {
    const JobId job = Submit(role, request);
    EXPECT_THAT(Pass(), ElementsAre(job));
    return job;
  }

  JobId LaunchOn(const std::string& node, const Role& role, const Request& request = {}) {
    const JobId job = Submit(role, request);
    scheduler.Adopt(requests[job], std::vector(role.count, AdoptedReplica{{node}}), now, now);
    return job;
  }

  // The jobs that start.
  std::vector<JobId> Pass() {
    plan = scheduler.Pass(now);
    std::vector<JobId> started;
    for (const Start& start : plan.starts) {
      started.push_back(start.job);
      placements[start.job] = start.replicas;
    }
    return started;
  }

  std::vector<JobId> Victims() const {
    std::vector<JobId> victims;
    victims.reserve(plan.evictions.size());
    for (const Eviction& eviction : plan.evictions) victims.push_back(eviction.victim);
    return victims;
  }

  // Ends the last plan's victims, requeues them, and gives the jobs that start then.
  std::vector<JobId> CarryOutEvictions() {
    for (const JobId victim : Victims()) {
      scheduler.Finish(victim, RunEnd::kCutShort, now);
      scheduler.Enqueue(requests[victim]);
    }
    return Pass();
  }

  std::vector<JobId> Finish(JobId job) {
    scheduler.Finish(job, RunEnd::kNatural, now);
    return Pass();
  }

  std::vector<std::string> NodesOf(JobId job) {
    std::vector<std::string> nodes;
    for (const Placement& placement : placements[job]) nodes.push_back(placement.node);
    return nodes;
  }

  Explanation Why(JobId job) { return scheduler.Explain(job, now).value(); }
  Cause CauseOf(JobId job) { return Why(job).obstacle.cause; }

  Scheduler scheduler;
  Time now{hours(500'000)};
  Plan plan;
  std::map<JobId, Request> requests;
  std::map<JobId, std::vector<Placement>> placements;
};

}  // namespace berth::core
