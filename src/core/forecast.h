#pragma once

// Estimates when waiting jobs start, from predicted run times. It is good until something changes.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "core/state.h"

namespace berth::core {

class Forecast {
 public:
  explicit Forecast(State& state) : state_(state) {}

  // From 1, in the job's own queue. It need not be enqueued.
  int64_t PlaceOf(const Job& job);
  // Nothing if it rests on jobs with neither a limit nor a history. `breach` is the quota that
  // holds the job back, if one does.
  std::optional<Time> StartOf(const Job& job, const std::optional<Breach>& breach);

 private:
  // Holds no room, negated priority, not aged, the top queue's use, and the standing there.
  using Rank = std::tuple<bool, int64_t, bool, double, Standing>;
  struct Waiter {
    Rank rank;
    const Job* job = nullptr;
    Predictor::Prediction prediction;
  };
  // One amount that jobs take turns at: the GPUs or the CPU of some nodes, or a quota.
  struct Pool {
    int64_t capacity = 0;
    bool beside_running = false;  // `capacity` leaves out what running jobs hold
    std::function<int64_t(const Job&)> held_by;
    std::function<int64_t(const Job&)> needed_by;
  };
  // What is free in a pool, as time goes on and the jobs at the front take their turns.
  struct Flow {
    std::vector<Time> starts;  // for each of `front_`, and then for whoever comes next
    double seconds_per_job = 0;
  };

  Rank RankOf(const Job& job);
  const std::vector<Waiter>& Front();
  Flow Simulate(const Pool& pool);
  const Flow& FlowOf(const Form& form);
  const Flow& FlowOf(const Job& job, const Breach& breach);
  Time TurnIn(const Flow& flow, const Job& job);
  Time RoomFor(const Job& job);

  State& state_;
  std::optional<std::vector<Waiter>> front_;
  std::map<std::pair<ResourceId, NodeSet>, Flow> node_flows_;
  std::map<std::tuple<const QueueState*, size_t, std::string>, Flow> quota_flows_;
  std::optional<std::vector<std::tuple<Time, JobId, const Job*>>> ends_;
  HashMap<const Form*, Time> room_;
  std::vector<std::shared_ptr<Form>> forms_;  // keeps the keys of `room_` alive
};

}  // namespace berth::core
