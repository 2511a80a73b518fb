#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "berth/internal/records.pb.h"

namespace berth::control {

using JobId = uint64_t;

// A job's definition and status are serialised JobDefinition and JobStatus messages.
struct JobRow {
  JobId id = 0;
  v1::Job::State state = v1::Job::unspecified;
  std::string owner;
  std::string queue;
  // In a write, empty leaves the definition, owner and queue as they are.
  std::string definition;
  std::string status;
};

struct LogRow {
  JobId job = 0;
  v1::LogChunk chunk;
};

// In a write, the seconds are added to those already stored.
struct UsageRow {
  std::chrono::sys_days day;
  std::string queue;
  std::string user;
  double gpu_seconds = 0;
  double cpu_seconds = 0;
};

struct SubmissionRow {
  std::string owner;
  std::string key;
  internal::SubmissionRecord record;
};

// Changes that become durable together or not at all.
struct Batch {
  std::vector<JobRow> jobs;
  std::vector<LogRow> logs;
  std::vector<v1::Event> events;
  std::vector<UsageRow> usage;
  std::vector<SubmissionRow> submissions;
  // Small named records. No value deletes one.
  std::map<std::string, std::optional<std::string>> settings;
};

struct StoredState {
  JobId last_job = 0;
  uint64_t last_event = 0;
  std::map<std::string, std::string> settings;
};

// Jobs come newest first. An empty filter matches all.
struct JobQuery {
  JobId highest_id = INT64_MAX;
  std::vector<v1::Job::State> states;
  std::string owner;
  std::string queue;
  size_t limit = 1;
};

// Chunks come in order, until they hold `byte_limit` bytes or more.
struct LogQuery {
  JobId job = 0;
  std::optional<uint32_t> attempt;
  std::optional<std::string> role;
  std::optional<uint32_t> rank;
  uint64_t after = 0;
  size_t byte_limit = size_t{256} * 1024;
  // Start from the end, newest first.
  bool backwards = false;
};

// Used only on the loop. Callbacks come later, on the loop. A read sees every commit whose callback
// came before the read was asked for.
class Store {
 public:
  // How many of the latest events are kept, at least.
  static constexpr uint64_t kEventsKept = 100'000;

  virtual ~Store() = default;

  // These two block, and are for start-up.
  virtual Result<StoredState> Load() = 0;
  virtual Result<> ScanJobs(const JobQuery& query,
                            const std::function<Result<>(JobRow)>& visit) = 0;

  // Commits are made in order. After a failure none of the batch is stored.
  virtual void Commit(std::shared_ptr<const Batch> batch, Callback<> done) = 0;

  virtual void ReadJobs(JobQuery query, Callback<std::vector<JobRow>> done) = 0;
  virtual void ReadLogs(LogQuery query, Callback<std::vector<v1::LogChunk>> done) = 0;
  virtual void ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) = 0;
  // Both days are included. It sees no commit that is asked for after it.
  virtual void ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                         Callback<std::vector<UsageRow>> done) = 0;
  virtual void ReadSubmission(std::string owner, std::string key,
                              Callback<std::optional<internal::SubmissionRecord>> done) = 0;
};

}  // namespace berth::control
