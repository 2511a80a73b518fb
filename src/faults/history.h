#pragma once

// All that the checkers know: what really ran, and what clients were told. Times are true time.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "berth/v1/job.pb.h"

namespace berth::faults {

using JobId = uint64_t;

// Every node has these.
inline constexpr int64_t kNodeCpuMilli = 8000;
inline constexpr int kNodeGpus = 4;

// The process of one replica.
struct Run {
  JobId job = 0;
  uint32_t attempt = 0;
  // Its place among the attempt's `gang_size` replicas.
  int replica = 0;
  int gang_size = 1;
  std::string job_name;
  std::string node;
  int64_t cpu_milli = 0;
  int64_t gpu_milli = 0;
  // Empty on a cluster, where the kubelet picks them.
  std::vector<uint32_t> devices;
  Duration start{};
  std::optional<Duration> end;
  bool succeeded = false;
  int lines = 0;
  // Its node was declared lost, or its agent removed while it had no lease. Only then does Berth
  // not promise to wait for its end.
  bool given_up = false;

  bool IsPeerOf(const Run& other) const { return job == other.job && attempt == other.attempt; }
};

// What a replica writes as its line of that number.
std::string LineOf(JobId job, uint32_t attempt, int replica, int number);

// One request to submit, however often it was sent. Its jobs have its name.
struct Submission {
  std::string name;
  size_t jobs = 1;
  // Each answer that accepted it.
  std::vector<std::vector<JobId>> acknowledgements;
  bool refused = false;

  bool answered() const { return refused || !acknowledgements.empty(); }
};

struct Sighting {
  Duration time{};
  v1::Event event;
};

struct History {
  std::vector<Run> runs;
  std::vector<Submission> submissions;
  // As they reached a client, with any repeats.
  std::vector<Sighting> events;
  // The jobs that someone has tried to requeue.
  std::set<JobId> requeued;
  // For a job whose cancellation was acknowledged, how many attempts that answer showed.
  std::multimap<JobId, int> cancelled;

  // When the last fault was over, and when the world ended.
  Duration calm{};
  Duration end{};
  // Why the world ended before all was done. Empty if it was.
  std::string unfinished;

  // What a client read at the end: every job and task, and the output of each job and array.
  std::map<JobId, v1::Job> jobs;
  std::map<JobId, std::vector<v1::LogChunk>> logs;
};

}  // namespace berth::faults
