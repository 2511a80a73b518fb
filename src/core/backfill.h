#pragma once

// Finds the waiting jobs that fit around the reservations.

#include <optional>
#include <tuple>
#include <vector>

#include "core/state.h"

namespace berth::core {

struct Fit {
  Applicant applicant;
  Slots slots;
};

// Where the job may start now. If it has to, and is preemptible, it is a guest on reserved room.
std::optional<Fit> FindFit(State& state, const Job& job, const Bans& bans, const Tier& tier = {});

// Goes through the jobs by tier and then shortest first, or under Order::kEasy by age. It looks
// only at the lines of forms that fit, and in those only at jobs that end in time.
class Backfiller {
 public:
  explicit Backfiller(State& state);

  // The next job that may start. It must leave its line before the next call.
  std::optional<std::pair<Job*, Fit>> Next();

 private:
  struct Entrant {
    std::tuple<bool, int64_t, double, double, double, Time, JobId> order;
    Job* job = nullptr;

    bool operator<(const Entrant& other) const { return other.order < order; }
  };

  // The longest limit with which the form fits; negative if there is none.
  Duration Reach(Form& form, Duration at_most);
  // The longest limit that ends by a horizon which `limit` does not.
  Duration Below(Duration limit) const;
  void Enter(const Line& line);

  State& state_;
  std::vector<Entrant> heap_;
  HashMap<const Form*, Duration> reach_;
  const Line* resumed_ = nullptr;
};

}  // namespace berth::core
