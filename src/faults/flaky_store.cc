#include "faults/flaky_store.h"

namespace berth::faults {

void FlakyStore::OnCrash() {
  if (in_flight_) stage_.Count(*in_flight_, "store");
}

void FlakyStore::Commit(std::shared_ptr<const control::Batch> batch, Callback<> done) {
  if (!in_flight_) in_flight_ = Kind::kCrashBeforeCommit;
  // Most that a crash can break happens around a commit.
  if (stage_.Has(Kind::kCrashAfterCommit) && stage_.dice.OneIn(40)) {
    process_.DieAtStep(stage_.dice.Below(8));
  }
  const Callback<> answer = [this, done = std::move(done)](const Result<>& result) {
    Later(Kind::kWriteSlow, 40, [this, done, result] {
      if (result) in_flight_.reset();
      done(result);
    });
  };
  Later(Kind::kWriteSlow, 40, [this, batch = std::move(batch), answer] { Write(batch, answer); });
}

void FlakyStore::Later(Kind slowness, int64_t one_in, Task task) {
  const bool is_slow = stage_.Strikes(slowness, one_in, "store");
  stage_.timeline.After(stage_.Between(50us, is_slow ? 2s : 3ms),
                        [process = process_.shared_from_this(), task = std::move(task)]() mutable {
                          process->Post(std::move(task));
                        });
}

void FlakyStore::Write(const std::shared_ptr<const control::Batch>& batch,
                       const Callback<>& answer) {
  if (disk_.fillers > 0 || stage_.Strikes(Kind::kWriteFailed, 40, "store"))
    return answer(Failure());
  store_.Commit(batch, [this, batch, answer](const Result<>& result) {
    if (std::exchange(in_flight_, Kind::kCrashAfterCommit) != Kind::kCrashAfterCommit) {
      for (const v1::Event& event : batch->events) {
        stage_.Note("store", "job {} is {} ({}): {}", event.job_id(),
                    v1::Job::State_Name(event.state()), event.reason(), event.message());
      }
    }
    answer(stage_.Strikes(Kind::kWriteFailedButStored, 40, "store") ? Failure() : result);
  });
}

}  // namespace berth::faults
