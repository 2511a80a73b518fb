#pragma once

#include <optional>
#include <vector>

#include "berth/v1/spec.pb.h"
#include "cli/invocation.h"
#include "cli/sbatch_job.h"
#include "schema/document.h"

namespace berth::cli {

// The jobs that a file, an sbatch script and flags describe, and where each of their fields came
// from.
class Submission {
 public:
  // Flags override the file. Every job has passed CheckJob. `invocation` must outlive the result.
  static Result<Submission> From(const Invocation& invocation);

  // As they were given, but that `sync` is an absolute path. There is at least one.
  const std::vector<v1::JobSpec>& jobs() const { return jobs_; }
  void SetUpload(size_t index, const std::string& id) { jobs_[index].set_upload(id); }

  // Empty without a script.
  const SbatchJob& sbatch() const { return sbatch_; }
  // The same on more nodes, if its script leaves their number open.
  std::optional<Submission> Spread() const;

  // Moves the field of an error about job number `index` into its message, as a file and line or
  // as a flag. A field that starts with "jobs[2]." gives the number itself.
  Error Locate(Error error, size_t index = 0) const;

 private:
  explicit Submission(const Invocation& invocation) : invocation_(&invocation) {}

  Result<> ReadScript(uint32_t least_nodes);
  Result<> Complete(size_t index);

  const Invocation* invocation_;
  std::optional<SbatchScript> script_;
  SbatchJob sbatch_;
  // One for each job, or none.
  std::vector<schema::Document> documents_;
  std::vector<v1::JobSpec> jobs_;
};

}  // namespace berth::cli
