#pragma once

// `berth server backup`, `restore` and `move`. They use the database itself, not a server, so they
// are open to whoever may read it. Each answers with what to tell the user.

#include <string>

#include "base/result.h"

namespace berth::daemon {

struct DatabaseFlags {
  std::string state;
  // A URL. Empty for berth.db in the state folder.
  std::string database;
  // "-" is the standard output or input.
  std::string file;
};

Result<std::string> RunBackup(const DatabaseFlags& flags);
Result<std::string> RunRestore(const DatabaseFlags& flags);
Result<std::string> RunMove(const DatabaseFlags& flags);

}  // namespace berth::daemon
