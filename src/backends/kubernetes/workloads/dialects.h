#pragma once

// The ways in which operators write gangs, each read into the one model.

#include <optional>
#include <string>

#include "backends/kubernetes/workloads/model.h"
#include "backends/kubernetes/workloads/quorum.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

struct Membership {
  // Unset for a pod that stands alone.
  std::optional<GangRef> gang;
  Standing standing;
};

// What cannot be understood holds the pod's `terms`.
Membership ReadMembership(kube::Json metadata, Terms& terms);

// A PodGroup, Job or JobSet.
Group ReadGroup(Dialect dialect, kube::Json object);

// Unique among gangs, and the same after a restart.
std::string GangKey(const GangRef& gang);
// For the dialects that have an object: all of them in the cluster, and that of one gang.
std::string GroupsPath(Dialect dialect);
std::string GroupPath(const GangRef& gang);

// What the status of the gang's PodGroup should be. Unset if that is not for Berth to say.
std::optional<GroupStatus> StatusOf(const Gang& gang, const Census& census);

}  // namespace berth::backends::kubernetes
