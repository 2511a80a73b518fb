#pragma once

#include <deque>
#include <map>

#include "base/loop.h"
#include "control/store.h"

namespace berth::control {

// A working store whose commits a test can hold back or fail.
class MemoryStore final : public Store {
 public:
  // What outlives a crash.
  struct Disk {
    std::map<JobId, JobRow, std::greater<>> jobs;
    std::vector<LogRow> logs;
    std::deque<v1::Event> events;
    std::vector<UsageRow> usage;
    std::vector<SubmissionRow> submissions;
    std::map<std::string, std::string> settings;
    // By owner and id, with all that was received as `data`.
    std::map<std::pair<std::string, std::string>, UploadRow> uploads;
    std::vector<Expiry> expiries;
    std::vector<AuditRow> audit;
  };

  MemoryStore(Loop& loop, Disk& disk) : loop_(loop), disk_(disk) {}

  // While it is stalled, a commit is neither written nor answered.
  void SetStalled(bool stalled);
  void SetFull(bool full) { full_ = full; }
  void SetNearlyFull(bool nearly_full) { nearly_full_ = nearly_full; }

  Result<StoredState> Load() override;
  Result<> ScanJobs(const JobQuery& query, const std::function<Result<>(JobRow)>& visit) override;
  void Commit(std::shared_ptr<const Batch> batch, Callback<> done) override;
  void ReadJobs(JobQuery query, Callback<std::vector<JobRow>> done) override;
  void ReadLogs(LogQuery query, Callback<std::vector<v1::LogChunk>> done) override;
  void ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) override;
  void ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                 Callback<std::vector<UsageRow>> done) override;
  void ReadSubmission(std::string owner, std::string key,
                      Callback<std::optional<internal::SubmissionRecord>> done) override;
  void ReadAudit(AuditQuery query, Callback<std::vector<AuditRow>> done) override;
  void PutUpload(UploadRow part, Time now, Callback<UploadRow> done) override;
  void ReadUpload(UploadRow key_and_offset, Callback<UploadRow> done) override;
  // Only notes what was asked.
  void Expire(const Expiry& expiry, Callback<bool> done) override;
  Result<> CheckRoomForNewWork() const override {
    if (nearly_full_) return Fail(ErrorCode::kUnavailable, "the disk is nearly full");
    return {};
  }

 private:
  std::vector<JobRow> Select(const JobQuery& query) const;
  void Write(const Batch& batch);

  template <typename T>
  void Answer(Callback<T> done, T value) {
    loop_.Post([done = std::move(done), value = std::move(value)] { done(value); });
  }

  Loop& loop_;
  Disk& disk_;
  bool stalled_ = false;
  bool full_ = false;
  bool nearly_full_ = false;
  Task stalled_commit_;
  std::shared_ptr<const Batch> last_written_;
};

}  // namespace berth::control
