#pragma once

// An sbatch script, and its #SBATCH lines as they are written.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "shim/slurm/options.h"

namespace berth::cli {

struct Directive : shim::Option {
  int line = 0;
};

struct SbatchScript {
  // Nothing unless `path` is a file that has #SBATCH lines before its first command, or whose name
  // ends in .sbatch or .slurm.
  static Result<std::optional<SbatchScript>> Find(const std::string& path);
  static Result<SbatchScript> Parse(std::string path, std::string text);

  // The last with that name, or null.
  const Directive* Last(std::string_view name) const;
  // As in "train.sbatch:3: --nodes: ".
  std::string Where(const Directive& directive) const;

  std::string path;
  // With Unix line ends.
  std::string text;
  std::vector<Directive> directives;
  std::vector<std::string> warnings;
};

}  // namespace berth::cli
