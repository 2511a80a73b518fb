#include "core/lineup.h"

#include <algorithm>

namespace berth::core {

void Lineup::Reset(bool guaranteed_only) {
  heaps_.resize(state_.queues.all().size());
  for (const QueueState* queue : entered_) HeapOf(*queue).clear();
  HeapOf(state_.queues.root()).clear();
  entered_.clear();
  for (Account* account : state_.backlog.accounts()) {
    if (guaranteed_only && !account->queue->guaranteed) continue;
    if (HeapOf(*account->queue).empty()) entered_.push_back(account->queue);
    Enter(*account, account->lines.begin());
  }
  // Deepest first, so that each queue's own contest is over before it enters its parent's.
  const auto shallower = [](const QueueState* one, const QueueState* other) {
    return one->depth < other->depth;
  };
  SmallVector<QueueState*, 8> pending(entered_.begin(), entered_.end());
  std::ranges::make_heap(pending, shallower);
  while (!pending.empty()) {
    std::ranges::pop_heap(pending, shallower);
    QueueState* queue = pending.back();
    pending.pop_back();
    if (queue->depth > 1 && HeapOf(*queue->parent).empty()) {
      entered_.push_back(queue->parent);
      pending.push_back(queue->parent);
      std::ranges::push_heap(pending, shallower);
    }
    Enter(*queue);
  }
}

Job* Lineup::Peek() {
  while (!HeapOf(state_.queues.root()).empty()) {
    const Entrant& leader = Leader();
    if (leader.job->line != nullptr) return leader.job;
    Skip();
  }
  return nullptr;
}

void Lineup::Enter(Account& account, std::map<Standing, Line*>::const_iterator line) {
  if (line == account.lines.end()) return;
  Job* job = line->second->first;
  Heap& heap = HeapOf(*account.queue);
  heap.push_back({.standing = state_.backlog.StandingOf(*job, state_.queues.Burden(account)),
                  .job = job,
                  .account = &account,
                  .cursor = line->first});
  std::push_heap(heap.begin(), heap.end());
}

void Lineup::Enter(QueueState& queue) {
  if (HeapOf(queue).empty()) return;
  Job* job = HeapOf(queue).front().job;
  Heap& heap = HeapOf(*queue.parent);
  heap.push_back({.standing = state_.backlog.StandingOf(*job, state_.queues.Burden(queue)),
                  .job = job,
                  .queue = &queue});
  std::push_heap(heap.begin(), heap.end());
}

const Lineup::Entrant& Lineup::Leader() {
  const Entrant* entrant = &HeapOf(state_.queues.root()).front();
  while (entrant->queue != nullptr) entrant = &HeapOf(*entrant->queue).front();
  return *entrant;
}

void Lineup::Skip() {
  const Entrant leader = Leader();
  Account& account = *leader.account;
  for (QueueState* queue = account.queue; queue != nullptr; queue = queue->parent) {
    Heap& heap = HeapOf(*queue);
    std::pop_heap(heap.begin(), heap.end());
    heap.pop_back();
  }
  Enter(account, account.lines.upper_bound(leader.cursor));
  for (QueueState* queue = account.queue; queue->parent != nullptr; queue = queue->parent) {
    Enter(*queue);
  }
}

}  // namespace berth::core
