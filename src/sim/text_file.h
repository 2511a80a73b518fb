#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::sim {

struct TextFile {
  // Unpacks gzip, and takes text that is in no Unicode encoding for Latin-1.
  static Result<TextFile> Read(const std::string& path);

  // Moves the error's field into its message, as in "jobs.csv:7: duration: ...". Line 0 is none.
  Error Locate(int line, const Error& error) const;

  template <typename T>
  Result<T> At(int line, Result<T> result) const {
    if (!result) return std::unexpected(Locate(line, result.error()));
    return result;
  }

  std::string path;
  // UTF-8, with every line ended by \n alone.
  std::string text;
};

}  // namespace berth::sim
