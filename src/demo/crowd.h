#pragma once

#include <random>
#include <vector>

#include "control/service.h"
#include "demo/cluster.h"
#include "demo/habits.h"

namespace berth::demo {

// The demo's users. They submit jobs as anyone would, each by their habits.
class Crowd {
 public:
  // `service` must outlive it.
  Crowd(control::Service& service, const Cluster& cluster, uint64_t seed);

  // Submits what they would in so long a time.
  void Work(Duration elapsed, bool with_brief_jobs);
  // As large as a block. `done` gets its number.
  void SubmitLargestGang(const std::function<void(control::JobId)>& done = nullptr);
  void SubmitBacklog(uint64_t jobs);

 private:
  template <typename T>
  const T& Draw(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  v1::JobSpec DrawJob(const Habit& habit);
  void Submit(const std::string& user, const v1::SubmitJobsRequest& request,
              const std::function<void(control::JobId)>& done = nullptr);

  control::Service& service_;
  const Cluster cluster_;
  const std::vector<Habit> habits_ = Habits();
  std::mt19937_64 random_;
};

}  // namespace berth::demo
