#pragma once

#include <utility>

#include "base/loop.h"
#include "control/store.h"

namespace berth::sim {

// Takes every commit at once, and keeps nothing.
class NullStore final : public control::Store {
 public:
  // `on_commit`, if given, is shown each batch.
  explicit NullStore(Loop& loop, std::function<void(const control::Batch&)> on_commit = nullptr)
      : loop_(loop), on_commit_(std::move(on_commit)) {}

  Result<control::StoredState> Load() override { return {}; }
  Result<> ScanJobs(const control::JobQuery&,
                    const std::function<Result<>(control::JobRow)>&) override {
    return {};
  }
  void Commit(std::shared_ptr<const control::Batch> batch, Callback<> done) override {
    if (on_commit_) on_commit_(*batch);
    AnswerEmpty(std::move(done));
  }
  void ReadJobs(control::JobQuery, Callback<std::vector<control::JobRow>> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadLogs(control::LogQuery, Callback<std::vector<v1::LogChunk>> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadEvents(uint64_t, size_t, Callback<std::vector<v1::Event>> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadUsage(std::chrono::sys_days, std::chrono::sys_days,
                 Callback<std::vector<control::UsageRow>> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadSubmission(std::string, std::string,
                      Callback<std::optional<internal::SubmissionRecord>> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadAudit(control::AuditQuery, Callback<std::vector<control::AuditRow>> done) override {
    AnswerEmpty(std::move(done));
  }
  void PutUpload(control::UploadRow, Time, Callback<control::UploadRow> done) override {
    AnswerEmpty(std::move(done));
  }
  void ReadUpload(control::UploadRow, Callback<control::UploadRow> done) override {
    AnswerEmpty(std::move(done));
  }
  void Expire(const control::Expiry&, Callback<bool> done) override {
    AnswerEmpty(std::move(done));
  }

 private:
  template <typename T>
  void AnswerEmpty(Callback<T> done) {
    loop_.Post([done = std::move(done)] { done(Result<T>()); });
  }

  Loop& loop_;
  std::function<void(const control::Batch&)> on_commit_;
};

}  // namespace berth::sim
