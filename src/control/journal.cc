#include "control/journal.h"

#include <utility>

#include "base/log.h"

namespace berth::control {

Journal::Journal(Loop& loop, Store& store, std::function<void()> before_commit)
    : loop_(loop), store_(store), before_commit_(std::move(before_commit)) {}

Batch& Journal::Changes() {
  has_changes_ = true;
  Schedule();
  return gathering_;
}

void Journal::WhenDurable(Task task) {
  Changes();
  gathering_waiters_.push_back(std::move(task));
}

void Journal::WatchWrites(Task begun, std::function<void(bool)> ended) {
  write_begun_ = std::move(begun);
  write_ended_ = std::move(ended);
}

void Journal::Schedule() {
  if (busy_ || !has_changes_) return;
  busy_ = true;
  loop_.Post([this] {
    before_commit_();
    writing_ = std::make_shared<const Batch>(std::exchange(gathering_, {}));
    writing_waiters_ = std::exchange(gathering_waiters_, {});
    has_changes_ = false;
    Write();
  });
}

void Journal::Write() {
  if (write_begun_) write_begun_();
  store_.Commit(writing_, [this](const Result<>& result) { OnWritten(result); });
}

void Journal::OnWritten(const Result<>& result) {
  if (write_ended_) write_ended_(result.has_value());
  if (!result) {
    if (problem_.empty()) LogError("{}; trying again each second", result.error().message);
    problem_ = result.error().message;
    retry_ = loop_.After(std::chrono::seconds(1), [this] { Write(); });
    return;
  }
  if (!problem_.empty()) LogInfo("the store takes writes again");
  problem_.clear();
  for (const Task& task : std::exchange(writing_waiters_, {})) task();
  writing_.reset();
  busy_ = false;
  Schedule();
}

}  // namespace berth::control
