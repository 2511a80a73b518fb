#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "base/files.h"

namespace berth::dashboard {

// A new folder in $TMPDIR, or else /tmp, that only this account can enter. The caller removes it.
inline Result<std::string> MakeTemporaryFolder(std::string_view stem) {
  const char* chosen = std::getenv("TMPDIR");
  const std::string_view parent = chosen != nullptr && *chosen == '/' ? chosen : "/tmp";
  std::string path = fmt::format("{}/{}-XXXXXX", parent, stem);
  if (mkdtemp(path.data()) == nullptr)
    return SystemError(fmt::format("make a folder in {}", parent));
  return path;
}

}  // namespace berth::dashboard
