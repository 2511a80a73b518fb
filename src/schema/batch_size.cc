#include "schema/batch_size.h"

#include "base/quantity.h"
#include "schema/indices.h"

namespace berth::schema {
namespace {

constexpr int kMostJobsInBatch = 100'000;
// Linux starts no program with more than 6Mi of arguments and variables.
constexpr size_t kLargestJobBytes = size_t{8} << 20U;
constexpr size_t kLargestBatchBytes = size_t{1} << 30U;

}  // namespace

Result<> CheckBatchSize(const v1::SubmitJobsRequest& request) {
  if (request.jobs_size() > kMostJobsInBatch) {
    return Invalid("a batch has at most {} jobs: send several, or submit an array",
                   kMostJobsInBatch);
  }
  const size_t submitter_bytes = request.submitter().ByteSizeLong();
  size_t batch_bytes = 0;
  size_t runs = 0;
  for (const v1::JobSpec& job : request.jobs()) {
    const size_t bytes = job.ByteSizeLong() + submitter_bytes;
    if (bytes > kLargestJobBytes) {
      return Invalid("a job with its environment is at most {}: pass its data in a file",
                     FormatBytes(kLargestJobBytes));
    }
    batch_bytes += bytes;
    if (batch_bytes > kLargestBatchBytes) {
      return Invalid(
          "the jobs of a batch, each with your environment, are at most {} together: send several "
          "batches, or submit an array",
          FormatBytes(kLargestBatchBytes));
    }
    // Only a step makes more runs than the text has bytes.
    if (request.jobs_size() == 1 || !job.array().contains(':')) continue;
    if (const Result<ArrayShape> shape = ParseArray(job.array())) runs += shape->indices.size() / 2;
    if (runs > kMostIndices) {
      return Invalid("a batch's arrays with steps have at most {} indices together: send several",
                     kMostIndices);
    }
  }
  return {};
}

}  // namespace berth::schema
