#pragma once

#include <deque>
#include <map>

#include "control/backend.h"
#include "control/jobs/job_table.h"
#include "control/rules.h"

namespace berth::control {

// Stores jobs' output, so that a flood harms nobody else. It takes little of the disk, since past
// its limit the middle of a job's output is removed. It takes little of each commit, since backends
// read on only as they hear that output is saved, and jobs take turns in hearing so.
class OutputKeeper {
 public:
  // After one commit, backends hear of this much saved output, and of one piece more.
  static constexpr size_t kBytesPerTurn = size_t{2} << 20U;

  OutputKeeper(Loop& loop, JobTable& jobs, Backend& backend, const Rules& rules)
      : loop_(loop), jobs_(jobs), backend_(backend), rules_(rules) {}

  // `output` is of the running attempt of `job`.
  void Store(JobRecord& job, const internal::Output& output);
  // Out of turn, for an attempt that is over.
  void TellAll(JobId job);

 private:
  struct Saved {
    internal::Command command;
    size_t bytes = 0;
  };

  // `whole` is the job's array, or else the job.
  void StorePiece(JobRecord& job, JobRecord& whole, const internal::Output& output,
                  std::string_view piece);
  void KeepWithinLimit(JobRecord& job, JobId stored_under, const v1::LogChunk& chunk);
  void TakeTurn();

  Loop& loop_;
  JobTable& jobs_;
  Backend& backend_;
  const Rules& rules_;
  // What is durable, and its backend has not been told so.
  std::map<JobId, std::deque<Saved>> untold_;
  JobId last_told_ = 0;
  // Set from when a turn is due until nothing is left untold.
  Subscription next_turn_;
};

}  // namespace berth::control
