#pragma once

// The options of sbatch and srun: how they are spelled, and what Berth makes of each.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shim/outcome.h"
#include "shim/words.h"

namespace berth::shim {

// Set in a job whose submitter has named its image. There srun's container options give way to
// that.
inline constexpr const char* kImageVariable = "SLURM_CONTAINER";

enum class Program { kSbatch, kSrun };

enum class Fate : char {
  kHonoured = 'h',
  // It asks for what Berth does anyway, or for what Slurm too disregards there.
  kMoot = 'm',
  // It has no effect, which the user is told. The job computes the same without it.
  kRemarked = 'w',
  kRefused = 'r',
};

struct Option {
  // The long one, without dashes.
  std::string_view name;
  std::string value;
  Fate fate = Fate::kHonoured;
};

// Reads as getopt_long does, up to the first word that is no option. `words` is left with the rest.
Outcome<std::vector<Option>> TakeOptions(Program program, std::span<const std::string>& words);

// The following read values in Slurm's own units.

// "30" is minutes, "30:15" minutes and seconds, "1-12" days and hours. 0 for no limit.
Outcome<int64_t> ParseSlurmSeconds(std::string_view text);
// "3", or the least of "2-4".
Outcome<uint32_t> ParseNodeCount(std::string_view text);
Outcome<uint32_t> ParsePositive(std::string_view text);

struct GpuCount {
  // Empty for any.
  std::string type;
  uint32_t count = 0;
};

// "4" or "a100:4".
Outcome<GpuCount> ParseGpuCount(std::string_view text);
// "gpu", "gpu:4", "gpu:a100", "gpu:a100:4" or "none".
Outcome<GpuCount> ParseGres(std::string_view text);
// Whether tasks are dealt to nodes in turn, instead of in blocks.
Outcome<bool> ParseIsCyclic(std::string_view distribution);

}  // namespace berth::shim
