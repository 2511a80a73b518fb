#pragma once

// Amounts as people write them in Berth's own files and flags. Kubernetes objects follow other
// rules, and are read in kube/.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

// CPUs and GPUs are counted in thousandths; memory in bytes; all else in whole units.
inline constexpr int64_t kMilli = 1000;
inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
// Every replica takes one, on nodes that have this resource.
inline constexpr std::string_view kPods = "pods";

// "2", "0.5" or "500m", in thousandths.
Result<int64_t> ParseMilli(std::string_view text);
// "16G", "16GB", "16gi" and "16 GiB" are all binary. Refuses "16" and "16m", naming the doubt.
Result<int64_t> ParseBytes(std::string_view text);
// An amount of the named resource, in that resource's unit.
Result<int64_t> ParseAmount(std::string_view resource, std::string_view text);

std::string FormatMilli(int64_t milli);  // "0.25"
std::string FormatBytes(int64_t bytes);  // "1.5Gi", rounded to a tenth
std::string FormatAmount(std::string_view resource, int64_t amount);

}  // namespace berth
