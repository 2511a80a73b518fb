#pragma once

#include "berth/v1/spec.pb.h"
#include "cli/client.h"
#include "cli/sbatch_job.h"

namespace berth::cli {

// What a script's features and its `singleton` come to on this server, as fields to add to `job`.
Result<v1::JobSpec> LookUpDirectives(Client& client, const SbatchJob& sbatch,
                                     const v1::JobSpec& job);

}  // namespace berth::cli
