#pragma once

#include <deque>
#include <map>
#include <memory>

#include "control/controller.h"
#include "control/requests/admission.h"

namespace berth::control {

// Turns requests into durable jobs, once for each idempotency key.
class Submissions {
 public:
  struct Accepted {
    JobId first_job = 0;
    uint32_t count = 0;
    // The first job as it was submitted. Unset if an earlier request made it.
    std::optional<v1::Job> job;
    std::vector<std::string> remarks;
  };

  Submissions(Loop& loop, Store& store, Controller& controller, const Admission& admission);

  // Errors blame a field of "jobs[N]" only if `is_batch`.
  void Submit(const Principal& caller, v1::SubmitJobsRequest request, bool is_batch,
              Callback<Accepted> done);
  void DryRun(const Principal& caller, const v1::SubmitJobRequest& request,
              const Callback<v1::SubmitJobResponse>& done);

 private:
  struct Pending {
    Principal caller;
    v1::SubmitJobsRequest request;
    bool is_batch = false;
    Callback<Accepted> done;
  };
  using PendingPtr = std::shared_ptr<const Pending>;
  // The owner, and their key.
  using Key = std::pair<std::string, std::string>;

  void TakeTurn(const Key& key);
  void Accept(const PendingPtr& pending, const Callback<Accepted>& done);
  Result<Accepted> Record(const Pending& pending, const UploadSizes& uploads);

  Loop& loop_;
  Store& store_;
  Controller& controller_;
  const Admission& admission_;
  // Requests under one key go one at a time, so that each finds what the one before it stored.
  std::map<Key, std::deque<PendingPtr>> turns_;
};

}  // namespace berth::control
