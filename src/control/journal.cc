#include "control/journal.h"

#include <utility>

#include "base/log.h"

namespace berth::control {

Journal::Journal(Loop& loop, Store& store, std::function<void()> before_commit)
    : loop_(loop), store_(store), before_commit_(std::move(before_commit)) {}

Batch& Journal::Changes() {
  has_changes_ = true;
  Schedule();
  return gathering_.batch;
}

void Journal::WhenDurable(Task task) {
  Changes();
  gathering_.waiting.push_back(std::move(task));
}

void Journal::Schedule() {
  if (busy_ || !has_changes_) return;
  busy_ = true;
  loop_.Post([this] {
    before_commit_();
    writing_ = std::exchange(gathering_, {});
    has_changes_ = false;
    Write();
  });
}

void Journal::Write() {
  store_.Commit(writing_.batch, [this](const Result<>& result) { OnWritten(result); });
}

void Journal::OnWritten(const Result<>& result) {
  if (!result) {
    if (problem_.empty()) LogError("{}; trying again each second", result.error().message);
    problem_ = result.error().message;
    retry_ = loop_.After(std::chrono::seconds(1), [this] { Write(); });
    return;
  }
  if (!problem_.empty()) LogInfo("the store takes writes again");
  problem_.clear();
  const std::vector<Task> waiting = std::exchange(writing_, {}).waiting;
  for (const Task& task : waiting) task();
  busy_ = false;
  Schedule();
}

}  // namespace berth::control
