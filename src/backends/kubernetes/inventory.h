#pragma once

// Kubernetes' nodes and amounts in the controller's terms.

#include "berth/internal/backend.pb.h"
#include "kube/json.h"
#include "kube/pod.h"

namespace berth::backends::kubernetes {

internal::Node ToNode(kube::Json node);
internal::Demand ToDemand(const kube::Resources& requests);

// Raises `planned` to cover `actual`. True if it had to.
bool RaiseDemand(internal::Demand& planned, const internal::Demand& actual);

}  // namespace berth::backends::kubernetes
