// Any bytes, read as an sbatch script, give a job or an error that names a line.

#include "base/check.h"
#include "cli/sbatch_job.h"
#include "schema/job_rules.h"

namespace berth::cli {
namespace {

void FuzzScript(const std::string& bytes) {
  // Each line becomes a directive, which mutations would seldom make of it.
  std::string text = "#!/bin/sh\n#SBATCH ";
  for (const char c : bytes)
    text += c == '\n' ? "\n#SBATCH " : c == '\v' ? "\n" : std::string(1, c);
  const Result<SbatchScript> script = SbatchScript::Parse("job", text);
  Result<SbatchJob> job = script ? SbatchJob::From(*script, {}) : std::unexpected(script.error());
  if (!job) {
    BERTH_CHECK(job.error().message.starts_with("job:"));
    return;
  }
  job->spec.add_command("job");
  job->Reconcile(*script);
  if (const auto checked = schema::CheckJob(job->spec); !checked) {
    FindDirectiveFor(*script, checked.error().field);
  }
}

}  // namespace
}  // namespace berth::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::cli::FuzzScript(std::string(data, data + size));
  return 0;
}
