// berth-shim supervises one replica, started as protocol.h says, or runs one of tools.h or
// gang/commands.h.

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <tuple>

#include "base/version.h"
#include "shim/gang/commands.h"
#include "shim/journal.h"
#include "shim/processes.h"
#include "shim/protocol.h"
#include "shim/supervisor.h"
#include "shim/tools.h"

#ifdef __GLIBCXX__
// The usual one names the exception, and for that takes 50 KB of a ConfigMap's room.
void __gnu_cxx::__verbose_terminate_handler() { std::abort(); }
#endif

int main(int argc, char** argv) {
  namespace shim = berth::shim;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (const auto exit_code = shim::RunGangCommand(argv[0], words)) return *exit_code;
  if (words.size() == 1 && words[0] == "--version") {
    std::puts(("berth-shim " + std::string(berth::kVersion)).c_str());
    return 0;
  }
  if (const auto exit_code = shim::RunTool(words)) return *exit_code;

  const auto launch = shim::DecodeLaunch(shim::Contents(shim::kLaunchFd));
  if (!launch || launch->command.empty()) {
    std::fputs("berth-shim is run by a berthd of the same version, not by hand\n", stderr);
    std::fputs(shim::kToolUsage, stderr);
    return 2;
  }
  close(shim::kLaunchFd);
  for (int fd = shim::kJournalFd; fd < shim::kMaxFds; ++fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
  std::ignore = chdir("/");  // so as not to keep the server's folder mounted

  auto journal = shim::Journal::Claim(shim::kJournalFd);
  if (!journal) return 1;
  shim::Supervise(*launch, *journal);
  return 0;
}
