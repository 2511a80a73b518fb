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
  // In a write, empty leaves the definition, owner, queue, task and upload as they are.
  std::string definition;
  std::string status;
  // Only written. `array` is 0 unless the job is a task, and `ended` unset until it has ended.
  JobId array = 0;
  uint32_t index = 0;
  std::string upload;
  std::optional<Time> ended;
  // Only read.
  bool output_expired = false;
};

// A task's output is kept under its array.
struct LogRow {
  JobId job = 0;
  v1::LogChunk chunk;
};

// Removes the output of `job` after `after`, up to and with the sequence of `notice`, and stores
// `notice` in its place. If the notice has an index, only that index's output goes.
struct LogCut {
  JobId job = 0;
  uint64_t after = 0;
  v1::LogChunk notice;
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

// `entry` is a serialised AuditEntry. The rest is what a query can ask for.
struct AuditRow {
  // Only read. The store numbers rows in the order of their commits, and reuses no number.
  uint64_t sequence = 0;
  Time time;
  std::string user;
  std::string method;
  std::string outcome;
  std::string queue;
  // The first and the last of the jobs concerned, or 0.
  JobId job = 0;
  JobId last_job = 0;
  std::string entry;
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
  // Made in order, after `logs` are stored.
  std::vector<LogCut> log_cuts;
  std::vector<AuditRow> audit;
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
  // Only the tasks of this array; with 0, only jobs that are not tasks.
  std::optional<JobId> array;
  std::optional<uint32_t> index;
  // Only jobs in one of these. An empty list matches none.
  std::optional<std::vector<std::string>> queues;
};

// Rows come newest first. An empty filter matches all.
struct AuditQuery {
  uint64_t highest_sequence = INT64_MAX;
  // `until` itself is left out.
  std::optional<Time> since;
  std::optional<Time> until;
  std::string user;
  std::string method;
  std::string outcome;
  // Only rows whose outcome is not "ok".
  bool failures_only = false;
  // An empty list matches none.
  std::optional<std::vector<std::string>> queues;
  JobId job = 0;
  size_t limit = 1;
};

// Chunks come in order, until they hold `byte_limit` bytes or more. One with no role, which is the
// notice of a cut, matches any attempt, role and rank.
struct LogQuery {
  JobId job = 0;
  std::optional<uint32_t> attempt;
  std::optional<std::string> role;
  std::optional<uint32_t> rank;
  uint64_t after = 0;
  size_t byte_limit = size_t{256} * 1024;
  // Start from the end, newest first.
  bool backwards = false;
  std::optional<uint32_t> index;
};

struct UploadRow {
  std::string owner;
  std::string id;
  uint64_t size = 0;
  // How much is stored. Only read.
  uint64_t received = 0;
  // One part.
  uint64_t offset = 0;
  std::string data;
};

// What ended before these times is removed. A task goes with its array.
struct Expiry {
  Time logs;
  Time jobs;
  // An upload goes once it was last put before this, and no job whose output is kept names it.
  Time uploads;
  // Audit rows go once they are older than this, or are not among the newest `audit_rows`.
  Time audit;
  uint64_t audit_rows = UINT64_MAX;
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

  // Commits are made in order. A batch is stored whole or not at all, but after a failure it may be
  // either, since an answer can be lost. Committing the same object again stores nothing twice.
  virtual void Commit(std::shared_ptr<const Batch> batch, Callback<> done) = 0;

  virtual void ReadJobs(JobQuery query, Callback<std::vector<JobRow>> done) = 0;
  virtual void ReadLogs(LogQuery query, Callback<std::vector<v1::LogChunk>> done) = 0;
  virtual void ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) = 0;
  // Both days are included. It sees no commit that is asked for after it.
  virtual void ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                         Callback<std::vector<UsageRow>> done) = 0;
  virtual void ReadSubmission(std::string owner, std::string key,
                              Callback<std::optional<internal::SubmissionRecord>> done) = 0;
  virtual void ReadAudit(AuditQuery query, Callback<std::vector<AuditRow>> done) = 0;

  // Adds the part if it begins at `received`, and answers with the row as it then is, without data.
  // A size that differs from the stored one begins the upload afresh.
  virtual void PutUpload(UploadRow part, Time now, Callback<UploadRow> done) = 0;
  // With the part that begins at `offset`, if there is one. An unknown upload has the size 0.
  virtual void ReadUpload(UploadRow key_and_offset, Callback<UploadRow> done) = 0;
  // Removes a little, so that commits are not held up, and says whether there may be more.
  virtual void Expire(const Expiry& expiry, Callback<bool> done) = 0;

  // Fails once the rest of the disk should be kept for recording the work that is there already.
  virtual Result<> CheckRoomForNewWork() const { return {}; }
};

}  // namespace berth::control
