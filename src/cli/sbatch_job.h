#pragma once

// The job that an sbatch script describes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "berth/v1/spec.pb.h"
#include "cli/invocation.h"
#include "cli/sbatch_script.h"

namespace berth::cli {

struct SbatchJob {
  // A directive for which `invocation` has a flag is passed over, even a bad one. The caller
  // applies the flags, and then calls Reconcile. Nodes that nothing fixes are at least
  // `least_nodes`.
  static Result<SbatchJob> From(const SbatchScript& script, const Invocation& invocation,
                                uint32_t least_nodes = 1);
  // Fits the rest to what flags have changed, and adds the variables that depend on it.
  void Reconcile(const SbatchScript& script);

  v1::JobSpec spec;
  std::vector<std::string> warnings;
  // False after an --export without ALL.
  bool inherits_environment = true;
  // Its tasks could be spread over more nodes.
  bool may_spread = false;
  // These two are left for LookUpDirectives. A feature may be a choice, as in "a100|h100".
  std::vector<std::string> features;
  bool singleton = false;
};

// Where `script` states a field of the job, as from SbatchScript::Where.
std::optional<std::string> FindDirectiveFor(const SbatchScript& script, std::string_view field);

}  // namespace berth::cli
