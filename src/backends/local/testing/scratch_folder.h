#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/check.h"
#include "base/files.h"

namespace berth::backends::local {

// A temporary folder for a test.
class ScratchFolder {
 public:
  ScratchFolder() { BERTH_CHECK(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string Read(const std::string& name) const {
    return ReadFile(path_ + "/" + name).value_or("");
  }
  void Write(const std::string& name, std::string_view text = "") const {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    BERTH_CHECK(ReplaceFile(file, text));
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "berth-XXXXXX";
};

}  // namespace berth::backends::local
