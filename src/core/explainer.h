#pragma once

// Answers questions about waiting jobs. It is good until something changes.

#include <optional>

#include "core/backfill.h"
#include "core/evictor.h"
#include "core/explanation.h"
#include "core/forecast.h"
#include "core/scheduler.h"
#include "core/state.h"

namespace berth::core {

// See Scheduler::CheckFeasible.
std::optional<Obstacle> PermanentObstacle(State& state, const Job& job);

class Explainer {
 public:
  explicit Explainer(State& state) : state_(state), forecast_(state), evictor_(state) {}

  Explanation Explain(const Job& job, Detail detail);
  // Only the obstacle of Explain, which needs no forecast.
  Obstacle Diagnose(const Job& job);
  DryRun Try(const Job& job);

 private:
  std::optional<Fit> FitNow(const Job& job, const Bans& bans);

  Obstacle FindObstacle(const Job& job, const Admission& admission);
  Obstacle BlameHold(const Job& job, const Slots& slots);
  const Obstacle& Shortage(const Job& job);
  void DescribeReservation(const Reservation& reservation, Explanation& explanation);
  bool WouldStart(const Job& job);
  Remedies FindRemedies(const Job& job, const Obstacle& obstacle);
  void FindOtherForms(const Job& job, const Obstacle& obstacle, Remedies& remedies);

  State& state_;
  Forecast forecast_;
  Evictor evictor_;
  std::map<std::shared_ptr<Form>, Obstacle> shortages_;
  std::map<std::shared_ptr<Form>, std::optional<Obstacle>> impossible_;
};

}  // namespace berth::core
