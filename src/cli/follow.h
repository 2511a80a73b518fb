#pragma once

// Following a job for as long as it takes, through lost connections.

#include <functional>

#include "berth/v1/api.pb.h"
#include "cli/client.h"

namespace berth::cli {

struct LogOptions {
  // Label lines with their rank even off a terminal, or of one replica.
  bool label = false;
  // Print each chunk as a line of JSON.
  bool json = false;
  // Called when this can be read. It must make it unreadable again.
  int wake_fd = -1;
  std::function<void()> on_wake;
};

// Copies the output of `job`, which has its spec, to this process's own. While it follows a job
// that has not started, it says why.
Result<> CopyLogs(Client& client, const v1::Job& job, v1::ReadLogsRequest request,
                  const LogOptions& options);

// The job once it has ended, or as it is at the deadline.
Result<v1::Job> AwaitEnd(Client& client, uint64_t id, Deadline deadline = Deadline::max());

// Says what went wrong with a job that has ended, if anything did, and gives its exit code.
int ReportEnd(const v1::Job& job);

}  // namespace berth::cli
