#pragma once

// What a pod's claims mean for its placement.

#include <functional>
#include <string>

#include "backends/kubernetes/volume_catalog.h"

namespace berth::backends::kubernetes {

// Fails, naming the claim, if no node would let the pod use it.
Result<const VolumeClaim*> FindUsableClaim(const VolumeCatalog& catalog, const PodVolumes& pod,
                                           const PodVolumes::Use& use);

// The marks and attachments that its claims give it, whether it waits or not.
void AddHoldings(const VolumeCatalog& catalog, const PodVolumes& pod, internal::PodRules& rules);

// Where its claims let a waiting pod go. `is_shared` says whether other pods use a claim too.
Result<> AddClaimRules(const VolumeCatalog& catalog, const PodVolumes& pod,
                       const std::function<bool(const std::string& key)>& is_shared,
                       internal::PodRules& rules);

}  // namespace berth::backends::kubernetes
