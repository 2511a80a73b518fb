#pragma once

// Kubernetes' nodes and amounts in the controller's terms.

#include "berth/internal/backend.pb.h"
#include "kube/json.h"
#include "kube/pod.h"

namespace berth::backends::kubernetes {

// The product that a node's labels name. Empty if none does.
std::string GpuType(kube::Json labels);
internal::Node ToNode(kube::Json node);
// A bound on what one node or pod may claim, so that a wrong figure cannot exhaust memory.
inline constexpr int64_t kMaxGpus = 1024;
internal::Demand ToDemand(const kube::Resources& requests, int64_t max_gpus = kMaxGpus);

// The message in bytes that are equal for equal messages.
std::string Canonical(const google::protobuf::MessageLite& message);

// Raises `planned` to cover `actual`. True if it had to.
bool RaiseDemand(internal::Demand& planned, const internal::Demand& actual);

}  // namespace berth::backends::kubernetes
