#pragma once

// Jobs as people name them: "42", and "42_7" for index 7 of the array 42.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "berth/v1/api.pb.h"
#include "cli/invocation.h"

namespace berth::cli {

struct JobName {
  static JobName Of(const v1::Job& job);

  std::string Text() const;
  // Fails if `job`, which has this number, is not the one that the name was taken from.
  Result<> CheckIs(const v1::Job& job) const;

  // Sets `id` and `index`.
  template <typename Request = v1::JobRequest>
  Request As() const {
    Request request;
    request.set_id(id);
    if (index) request.set_index(*index);
    return request;
  }

  uint64_t id = 0;
  std::optional<uint32_t> index;
  // A restored database gives numbers out again. Unset where it is unknown or may change.
  std::optional<Time> submit_time;
};

// `operand`, with --index if that is given.
Result<JobName> NameIn(const Invocation& invocation, const std::string& operand);
// Every operand.
Result<std::vector<JobName>> NamesIn(const Invocation& invocation);
// The same where a verb takes many indices, as in 42_3,10-19 or Slurm's 42_[3,10-19].
Result<std::vector<v1::JobIndicesRequest>> IndexSetsIn(const Invocation& invocation);

}  // namespace berth::cli
