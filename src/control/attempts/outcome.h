#pragma once

// What the ends of replicas mean for their attempt and their job.

#include <optional>
#include <string>

#include "control/job_record.h"

namespace berth::control {

// Writes a backend's report into the replica.
void RecordEnd(const internal::Ended& ended, Time time, v1::Replica& replica);
// Corrects that by what the backend does not know. `node_fault` is its node's bad condition, if
// any.
void Reinterpret(const JobRecord& job, const std::string& node_fault, v1::Replica& replica);

// Whether the ended replica ran to its own end, with exit code 0.
bool Succeeded(const v1::Replica& replica);

// Whether this ended replica is, on what is known so far, the reason that its attempt fails. After
// a restart ends are reported in any order, so a later report can take the blame from an earlier.
bool IsToBlame(const JobRecord& job, const v1::Replica& replica);

// "rank 2 on node7 exited with code 3".
std::string DescribeEnd(const JobRecord& job, const v1::Replica& replica);
std::string DescribeSuccess(const JobRecord& job);

struct Outcome {
  // `queued` for a job that is to run again.
  v1::Job::State state;
  std::string reason;
  std::string message;
  std::optional<int> exit_code;
};

// What became of the job's latest attempt, which holds nothing any more.
Outcome Judge(const JobRecord& job);

// Backends pass on text from kernels, kubelets and proxies. A stored string must be UTF-8.
std::string StorableText(const std::string& text);

}  // namespace berth::control
