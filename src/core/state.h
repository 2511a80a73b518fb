#pragma once

// Everything that the scheduler knows, and the steps of a job's life that keep it consistent.

#include <cstdint>
#include <map>
#include <memory>

#include "core/backlog.h"
#include "core/cluster.h"
#include "core/form.h"
#include "core/holds.h"
#include "core/job.h"
#include "core/names.h"
#include "core/placer.h"
#include "core/policy.h"
#include "core/predictor.h"
#include "core/queues.h"
#include "core/quotas.h"
#include "core/running.h"
#include "core/saved_reservation.h"
#include "core/scorer.h"
#include "core/topology.h"

namespace berth::core {

struct State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  Policy policy;
  Time now;
  uint64_t passes = 0;
  int64_t waiting_repairs = 0;
  Cluster cluster;
  Forms forms{cluster};
  Topology topology{cluster};
  Scorer scorer{cluster, forms};
  Placer placer{cluster, topology, scorer};
  Queues queues{cluster, forms};
  Quotas quotas{cluster, queues};
  Predictor predictor;
  Backlog backlog{policy};
  Running running;
  Holds holds{cluster, queues};
  HashMap<JobId, std::unique_ptr<Job>> jobs;
  TextMap<std::unique_ptr<Job>> occupants;
  std::vector<SavedReservation> imported_reservations;

  // As of the last pass: for each guarantee that a job waits to have come free, the least priority
  // with which others of its queue may still use it to go first.
  std::map<const QueueState*, int64_t> least_to_pass;

  bool MayUseGuarantee(const Job& job, const QueueState* entitled) const {
    const auto least = least_to_pass.find(entitled);
    return entitled != nullptr && (least == least_to_pass.end() || job.priority >= least->second);
  }
  Tier TierOf(const Job& job);
  void Advance(Time time);
  Job* Find(JobId id) const;
  // A job that is not on any list.
  std::unique_ptr<Job> Describe(const Request& request);
  // The job is not in a line.
  void Predict(Job& job) const;
  // Learns from a job that has run to its end, and tells the next few like it.
  void Learn(const Job& job);

  // Puts a waiting job in its line, and takes it out again with all that is held for it.
  void JoinLine(Job& job);
  void LeaveLine(Job& job);
  // Ends the promises in the job's queue that could keep it from its room. Their jobs reserve anew.
  void TakeFrontOfQueue(const Job& job);
  // The job is not in a line. Slots that have ended take no room.
  void Run(Job& job, Slots&& slots, Time started);

  void Release(Job& job, Slot& slot);
  void Stop(Job& job);
  // Undoes Stop, within the pass that planned it.
  void Spare(Job& job);
  void MakeClaim(Job& job, Slots slots, std::vector<JobId> victims);
};

// A waiting job as it would start now.
inline Applicant ApplicantFor(const Job& job, Time now) {
  return {.job = &job, .end = After(now, job.limit)};
}

}  // namespace berth::core
