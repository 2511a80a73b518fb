#pragma once

#include "control/testing/memory_store.h"
#include "faults/stage.h"

namespace berth::faults {

struct Disk {
  control::MemoryStore::Disk contents;
  // It is full while this is above 0.
  int fillers = 0;
};

// Takes every liberty that the contract of a Store allows. Commits and reads are slow or fail, a
// commit that fails may have been stored, and the answers to reads overtake each other.
class FlakyStore final : public control::Store {
 public:
  FlakyStore(Stage& stage, Disk& disk, Process& process)
      : stage_(stage), disk_(disk), process_(process), store_(process, disk.contents) {}

  // Counts what a crash at this moment does to the commit in flight, if there is one.
  void OnCrash();

  Result<control::StoredState> Load() override { return store_.Load(); }
  Result<> ScanJobs(const control::JobQuery& query,
                    const std::function<Result<>(control::JobRow)>& visit) override {
    return store_.ScanJobs(query, visit);
  }
  void Commit(std::shared_ptr<const control::Batch> batch, Callback<> done) override;
  void ReadJobs(control::JobQuery query, Callback<std::vector<control::JobRow>> done) override {
    store_.ReadJobs(std::move(query), Flaky(std::move(done)));
  }
  void ReadLogs(control::LogQuery query, Callback<std::vector<v1::LogChunk>> done) override {
    store_.ReadLogs(std::move(query), Flaky(std::move(done)));
  }
  void ReadEvents(uint64_t after, size_t limit, Callback<std::vector<v1::Event>> done) override {
    store_.ReadEvents(after, limit, Flaky(std::move(done)));
  }
  void ReadUsage(std::chrono::sys_days first, std::chrono::sys_days last,
                 Callback<std::vector<control::UsageRow>> done) override {
    store_.ReadUsage(first, last, Flaky(std::move(done)));
  }
  void ReadSubmission(std::string owner, std::string key,
                      Callback<std::optional<internal::SubmissionRecord>> done) override {
    store_.ReadSubmission(std::move(owner), std::move(key), Flaky(std::move(done)));
  }
  void ReadAudit(control::AuditQuery query,
                 Callback<std::vector<control::AuditRow>> done) override {
    store_.ReadAudit(std::move(query), Flaky(std::move(done)));
  }
  void PutUpload(control::UploadRow part, Time now, Callback<control::UploadRow> done) override {
    store_.PutUpload(std::move(part), now, Flaky(std::move(done)));
  }
  void ReadUpload(control::UploadRow key_and_offset, Callback<control::UploadRow> done) override {
    store_.ReadUpload(std::move(key_and_offset), Flaky(std::move(done)));
  }
  void Expire(const control::Expiry& expiry, Callback<bool> done) override {
    store_.Expire(expiry, Flaky(std::move(done)));
  }

 private:
  static std::unexpected<Error> Failure() {
    return Fail(ErrorCode::kUnavailable, "the database has failed");
  }

  template <typename T>
  Callback<T> Flaky(Callback<T> done) {
    return [this, done = std::move(done)](Result<T> result) {
      if (stage_.Strikes(Kind::kReadFailed, 20, "store")) result = Failure();
      Later(Kind::kReadSlow, 8,
            [done, result = std::move(result)]() mutable { done(std::move(result)); });
    };
  }

  // Once in so many times, it takes seconds.
  void Later(Kind slowness, int64_t one_in, Task task);
  void Write(const std::shared_ptr<const control::Batch>& batch, const Callback<>& answer);

  Stage& stage_;
  Disk& disk_;
  Process& process_;
  control::MemoryStore store_;
  // What to count if the server crashes now.
  std::optional<Kind> in_flight_;
};

}  // namespace berth::faults
