#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"

namespace berth {

struct ProcessSpec {
  // A first word without a slash is looked for on PATH.
  std::vector<std::string> argv;
  // Each is NAME=value. Unset: this process's own.
  std::optional<std::vector<std::string>> env;
  // The child's descriptors 0, 1, 2 and so on; it gets no others. -1, or a missing one of the first
  // three, is /dev/null.
  std::vector<int> fds;
  // Detach it from this process's terminal and process group.
  bool new_session = false;
};

// Starts a child with default signal handling. The caller reaps it. Thread-safe.
Result<pid_t> Spawn(const ProcessSpec& spec);

struct ProcessOutput {
  // 128 plus the signal, if one ended it.
  int exit_code = 0;
  std::string out;
  std::string err;
};

// Runs a child to its end, and kills it at `timeout`. This blocks: call it on a Worker.
Result<ProcessOutput> RunProcess(ProcessSpec spec, Duration timeout);

// This process's environment, as NAME=value.
std::vector<std::string> OwnEnvironment();
// One variable of it. Empty if it is unset.
std::string OwnVariable(const char* name);

// Lets this process open as many files as its hard limit allows.
void RaiseOpenFileLimit();

}  // namespace berth
