#include "daemon/stop_signal.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace berth::daemon {

Result<StopSignal> StopSignal::Block() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!fd) return SystemError("wait for signals");
  return StopSignal(std::move(fd));
}

void StopSignal::Raise() { kill(getpid(), SIGTERM); }

bool StopSignal::Await(Duration patience) const {
  pollfd watched{fd_.get(), POLLIN, 0};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
  return poll(&watched, 1, static_cast<int>(milliseconds)) > 0;
}

}  // namespace berth::daemon
