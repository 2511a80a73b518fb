#pragma once

// Waiting for a job for as long as it takes, through lost connections.

#include <functional>
#include <string>

#include "cli/client.h"
#include "cli/job_name.h"
#include "cli/narrator.h"

namespace berth::cli {

// Long enough for a server to be upgraded, or its machine to restart.
inline constexpr auto kLongestOutage = std::chrono::minutes(15);

// Something to attend to while waiting.
struct Interrupt {
  // Calls `handle` if `fd` can be read. False if the wait is to be given up.
  bool Attend() const;

  int fd = -1;
  // It must make `fd` unreadable again. Without it, the wait is given up.
  std::function<void()> handle;
};

// The job as it is now. Fails if its number has become another's.
Result<v1::Job> LookAgain(Client& client, const JobName& name);

enum class Until { kEnded, kReady };

// The job once it has ended or, if asked, is ready; or as it is at the deadline.
Result<v1::Job> Await(Client& client, const JobName& name, Until until = Until::kEnded,
                      Deadline deadline = Deadline::max());

struct WantedReplica {
  // Null while the job has no room, or is stopping.
  const v1::Replica* In(const v1::Job& view) const;
  // Fails if the job is an array, or has no such replica.
  Result<> CheckIn(const v1::Job& view) const;

  JobName job;
  // Empty: the first.
  std::string role;
  uint32_t rank = 0;
  // Earlier attempts do not count.
  int first_attempt = 0;
};

// The job once it has ended, or that replica has started. `narrator` may be null.
Result<v1::Job> AwaitReplica(Client& client, const WantedReplica& wanted, Narrator* narrator,
                             const Interrupt& interrupt = {});

// Says what went wrong with a job that has ended, if anything did, and gives its exit code.
int ReportEnd(const v1::Job& job);

}  // namespace berth::cli
