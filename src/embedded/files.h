#pragma once

// The files of web/dist and proto/derived, as they were when the program was built.

#include <span>
#include <string_view>

namespace berth {

struct EmbeddedFile {
  // From the root of the repository.
  std::string_view path;
  // In hex.
  std::string_view sha256;
  std::string_view bytes;
};

std::span<const EmbeddedFile> EmbeddedFiles();

// Null if there is none.
inline const EmbeddedFile* FindEmbeddedFile(std::string_view path) {
  for (const EmbeddedFile& file : EmbeddedFiles()) {
    if (file.path == path) return &file;
  }
  return nullptr;
}

}  // namespace berth
