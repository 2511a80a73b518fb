#include "backends/kubernetes/inventory.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>

#include "backends/kubernetes/names.h"
#include "base/quantity.h"

namespace berth::backends::kubernetes {
namespace {

// The most exact first.
constexpr std::array kGpuTypeLabels = {
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "karpenter.azure.com/sku-gpu-name",
    "gpu.nvidia.com/class",
};

// So that a wrong figure cannot overflow a sum.
constexpr int64_t kMaxAmount = int64_t{1} << 50;

}  // namespace

std::string GpuType(kube::Json labels) {
  for (const char* label : kGpuTypeLabels) {
    if (!labels[label].text().empty()) return labels[label].string();
  }
  return "";
}

internal::Node ToNode(kube::Json node) {
  internal::Node result;
  const kube::Json labels = node["metadata"]["labels"];
  result.set_name(node["metadata"]["name"].string());
  for (const auto& [key, value] : labels.fields()) {
    (*result.mutable_labels())[std::string(key)] = value.string();
  }
  for (const kube::Json each : node["spec"]["taints"].items()) {
    v1::Taint& taint = *result.add_taints();
    taint.set_key(each["key"].string());
    taint.set_value(each["value"].string());
    taint.set_effect(each["effect"].string());
  }
  result.set_unschedulable(node["spec"]["unschedulable"].is_true());
  for (const kube::Json each : node["status"]["conditions"].items()) {
    (*result.mutable_conditions())[each["type"].string()] = each["status"].string();
  }

  internal::Demand capacity = ToDemand(kube::ReadResources(node["status"]["allocatable"]));
  result.mutable_resources()->swap(*capacity.mutable_resources());
  // A node without this resource would have no limit, where the kubelet admits nothing.
  result.mutable_resources()->insert({std::string(kPods), 0});
  const std::string type = GpuType(labels);
  for (int64_t i = 0; i < capacity.gpu_milli() / kMilli; ++i) result.add_gpus(type);
  return result;
}

internal::Demand ToDemand(const kube::Resources& requests, int64_t max_gpus) {
  internal::Demand demand;
  for (const auto& [name, amount] : requests) {
    if (name == kGpuResource) {
      demand.set_gpu_milli(std::min(amount, max_gpus) * kMilli);
    } else {
      (*demand.mutable_resources())[name] = std::min(amount, kMaxAmount);
    }
  }
  return demand;
}

std::string Canonical(const google::protobuf::MessageLite& message) {
  std::string bytes(message.ByteSizeLong(), '\0');
  if (bytes.empty()) return bytes;
  google::protobuf::io::ArrayOutputStream sink(bytes.data(), static_cast<int>(bytes.size()));
  google::protobuf::io::CodedOutputStream stream(&sink);
  stream.SetSerializationDeterministic(true);
  message.SerializeWithCachedSizes(&stream);
  stream.Trim();
  return bytes;
}

bool RaiseDemand(internal::Demand& planned, const internal::Demand& actual) {
  bool raised = actual.gpu_milli() > planned.gpu_milli();
  if (raised) planned.set_gpu_milli(actual.gpu_milli());
  for (const auto& [name, amount] : actual.resources()) {
    int64_t& held = (*planned.mutable_resources())[name];
    raised |= amount > held;
    held = std::max(held, amount);
  }
  return raised;
}

}  // namespace berth::backends::kubernetes
