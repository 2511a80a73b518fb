#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::cli {

// The patterns of one .gitignore file.
class IgnoreRules {
 public:
  explicit IgnoreRules(std::string_view text);

  // Whether the last pattern that matches ignores `path` or takes it back. None if none matches.
  // `path` is relative to the file's folder, and ends in a name. Folders above it are not looked
  // at.
  std::optional<bool> Ignores(std::string_view path, bool is_folder) const;

 private:
  struct Step {
    enum class Kind {
      kOne,      // one of `bytes`
      kRun,      // any number of them
      kFolders,  // nothing, or anything that ends in a slash
    };

    Kind kind = Kind::kOne;
    std::bitset<256> bytes;
  };

  struct Pattern {
    bool Matches(std::string_view text) const;

    std::vector<Step> steps;
    bool negated = false;
    bool folders_only = false;
    // It is matched against the whole path, and not just the last name.
    bool anchored = false;
  };

  // None if it can match nothing.
  static std::optional<std::vector<Step>> Compile(std::string_view glob);

  std::vector<Pattern> patterns_;
};

}  // namespace berth::cli
