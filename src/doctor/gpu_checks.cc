#include "doctor/gpu_checks.h"

#include <unistd.h>

#include <cstdlib>
#include <map>

#include "backends/local/machine.h"
#include "base/process.h"
#include "base/text.h"

namespace berth::doctor {
namespace {

constexpr Duration kSmiPatience = std::chrono::seconds(30);

// "8 NVIDIA H100 and 1 NVIDIA T4".
std::string DescribeProducts(const std::vector<std::string>& products) {
  std::map<std::string, int> counts;
  for (const std::string& product : products) ++counts[product.empty() ? "GPU" : product];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [product, count] : counts) parts.push_back(fmt::format("{} {}", count, product));
  return parts.empty() ? "no GPU" : Enumerate(parts);
}

}  // namespace

void CheckGpus(const v1::MachineConfig& config, Findings& findings) {
  const auto output =
      RunProcess({.argv = {"nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"}},
                 kSmiPatience);
  const bool is_missing = !output && output.error().code == ErrorCode::kNotFound;
  if (is_missing && access("/proc/driver/nvidia", F_OK) == 0) {
    return findings.Fail("gpus", "NVIDIA's driver is loaded, but nvidia-smi is not on PATH",
                         "install it: without it the server finds no GPU");
  }
  if (!is_missing && (!output || output->exit_code != 0)) {
    return findings.Fail("gpus",
                         output ? fmt::format("nvidia-smi exited with {}: {}", output->exit_code,
                                              Trim(output->out + output->err))
                                : output.error().message,
                         "mend NVIDIA's driver (after an upgrade, reboot), and restart the server");
  }
  const std::string listing = is_missing ? "" : output->out;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const auto all = backends::local::ParseGpus(listing, std::nullopt).products;
  const auto usable =
      visible == nullptr ? all : backends::local::ParseGpus(listing, visible).products;
  if (usable.size() < all.size()) {
    findings.Warn("gpus",
                  fmt::format("CUDA_VISIBLE_DEVICES leaves {} of {}", usable.size(),
                              Count(std::ssize(all), "GPU")),
                  "unset it where the server starts, unless that is meant");
  }
  if (config.gpus() > usable.size()) {
    findings.Warn("gpus",
                  fmt::format("machine.gpus is {}, and this machine has {}", config.gpus(),
                              DescribeProducts(usable)),
                  "correct the config, or jobs are given GPUs that are not there");
  }
  if (findings.Has("gpus")) return;
  findings.Ok("gpus", is_missing ? "this machine has no nvidia-smi, and so no GPU to offer"
                                 : "this machine has " + DescribeProducts(usable));
}

}  // namespace berth::doctor
