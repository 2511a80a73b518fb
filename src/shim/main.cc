// berth-shim supervises one replica. protocol.h says how it is started.

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <tuple>

#include "shim/journal.h"
#include "shim/processes.h"
#include "shim/protocol.h"
#include "shim/supervisor.h"

int main() {
  namespace shim = berth::shim;
  const auto launch = shim::DecodeLaunch(shim::Contents(shim::kLaunchFd));
  if (!launch || launch->command.empty()) {
    std::fputs("berth-shim is run by a berthd of the same version, not by hand\n", stderr);
    return 2;
  }
  close(shim::kLaunchFd);
  for (int fd = shim::kJournalFd; fd < shim::kMaxFds; ++fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
  std::ignore = chdir("/");  // so as not to keep the server's folder mounted

  auto journal = shim::Journal::Claim(shim::kJournalFd);
  if (!journal) return 1;
  shim::Supervise(*launch, *journal, shim::kListenerFd);
  return 0;
}
