#include "core/running.h"

#include <algorithm>

namespace berth::core {

void Running::Add(Job& job) {
  if (vacant_.empty()) {
    vacant_.push_back(jobs_.size());
    jobs_.push_back(nullptr);
    generations_.push_back(0);
  }
  job.position = vacant_.back();
  vacant_.pop_back();
  jobs_[job.position] = &job;
  ++size_;
  if (job.preemptible) ++preemptible_[job.priority];
  if (ordered_ && recent_.size() > size_ + 64) ordered_ = false;
  if (ordered_) Note(job);
}

void Running::Remove(Job& job) {
  jobs_[job.position] = nullptr;
  ++generations_[job.position];
  vacant_.push_back(job.position);
  --size_;
  ++removed_;
  if (job.preemptible && --preemptible_[job.priority] == 0) preemptible_.erase(job.priority);
}

std::optional<int32_t> Running::LowestPreemptiblePriority() const {
  return preemptible_.empty() ? std::nullopt : std::optional(preemptible_.begin()->first);
}

void Running::Note(const Job& job) {
  if (job.limit == kForever) return;
  recent_.push_back({job.deadline(), job.id, job.position, generations_[job.position]});
}

void Running::Sort() {
  if (!ordered_) {
    ordered_ = true;
    sorted_.clear();
    recent_.clear();
    recent_sorted_ = 0;
    ForEach([&](const Job& job) { Note(job); });
  }
  const auto unsorted = recent_.begin() + static_cast<ptrdiff_t>(recent_sorted_);
  std::sort(unsorted, recent_.end());
  std::inplace_merge(recent_.begin(), unsorted, recent_.end());
  if (recent_.size() + removed_ > (size_ / 16) + 16) {
    const auto recent = sorted_.insert(sorted_.end(), recent_.begin(), recent_.end());
    std::inplace_merge(sorted_.begin(), recent, sorted_.end());
    std::erase_if(sorted_, [&](const Ending& ending) { return !Current(ending); });
    recent_.clear();
    removed_ = 0;
  }
  recent_sorted_ = recent_.size();
}

}  // namespace berth::core
