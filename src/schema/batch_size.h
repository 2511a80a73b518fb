#pragma once

#include "base/result.h"
#include "berth/v1/api.pb.h"

namespace berth::schema {

// Bounds what a submission grows to as it is taken in: its jobs, the copy of the submitter's
// environment that each gets, and the indices of arrays with steps.
Result<> CheckBatchSize(const v1::SubmitJobsRequest& request);

}  // namespace berth::schema
