#pragma once

// What every reader produces: jobs, and nodes to run them on.

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "berth/internal/backend.pb.h"
#include "sim/drops.h"

namespace berth::sim {

// The node label that names a node's virtual cluster.
inline constexpr const char* kVcLabel = "vc";
// Bounds on what a file may ask for, so that a slip cannot exhaust memory or overflow a sum.
inline constexpr int64_t kMostNodes = 1'000'000;
inline constexpr int64_t kMostGpusPerNode = 1024;
inline constexpr int64_t kMostCpus = 1'000'000'000;
inline constexpr Duration kLongestRun = std::chrono::days(100 * 365);

enum class Mode {
  kTimed,  // jobs come at their submit times, and end
  kFill,   // jobs are offered one at a time in file order, and none ends
};

struct TraceJob {
  std::string Queue() const;

  // The trace's own.
  std::string id;
  std::string user;
  Time submit;
  // The scheduler is never told this.
  Duration run_time{};
  // Without a program to run.
  v1::JobSpec spec;
};

struct Trace {
  std::string format;
  // In file order.
  std::vector<TraceJob> jobs;
  Drops dropped;
  // False if what a job leaves unstated is nothing, whatever its queue's defaults say.
  bool takes_defaults = false;
};

class Cluster {
 public:
  // Refuses a name that is taken.
  Result<> Add(internal::Node node);
  // Adds copies named PREFIX-N, with the lowest numbers that are free.
  Result<> AddAlike(const internal::Node& pattern, std::string_view prefix, int64_t count);

  const std::vector<internal::Node>& nodes() const { return nodes_; }

  // Whether a queue that the config does not list keeps to the nodes with its name in kVcLabel.
  bool has_virtual_clusters = false;
  // A sized pool adds to it, so it may have no nodes.
  bool grows = false;

 private:
  std::vector<internal::Node> nodes_;
  std::set<std::string> names_;
};

struct Workload {
  Trace trace;
  Cluster cluster;
};

}  // namespace berth::sim
