#include "shim/gang/briefing.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>

#include "shim/codec.h"
#include "shim/gang/posix.h"
#include "shim/processes.h"

namespace berth::shim {
namespace {

constexpr timeval kBriefingPatience = {.tv_sec = 10};

// `join` is bind or connect. The folder's own path may be too long for an address.
Descriptor SocketIn(const std::string& folder, int (*join)(int, const sockaddr*, socklen_t)) {
  const Descriptor place(open(folder.c_str(), O_PATH | O_CLOEXEC));
  if (!place) return {};
  sockaddr_un address{.sun_family = AF_UNIX};
  Cat({"/proc/self/fd/", Decimal(place.get()), "/socket"})
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (join(own.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return own;
}

}  // namespace

Wire Briefing::CallLeader() const { return {leader_address, card.port, card, 0, kCallPatience}; }

Descriptor OpenBriefingRoom(const std::string& folder) {
  Descriptor listener = SocketIn(folder, bind);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) return {};
  fcntl(listener.get(), F_SETFL, O_NONBLOCK);
  return listener;
}

void Brief(int listener, const Briefing& briefing) {
  const Descriptor caller(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  // Other jobs may well run as the same user.
  if (getsockopt(caller.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      !DescendsFrom(peer.pid, getpid())) {
    return;
  }
  setsockopt(caller.get(), SOL_SOCKET, SO_SNDTIMEO, &kBriefingPatience, sizeof kBriefingPatience);
  WriteFully(caller.get(), Pack(briefing));
}

Outcome<Briefing> AskForBriefing() {
  const char* folder = std::getenv(kGangVariable);
  if (folder == nullptr) return Failure("this works only inside a job, where BERTH_GANG is set");
  Descriptor socket = SocketIn(folder, connect);
  if (!socket) return Cannot("reach the job's shim in", folder);
  prctl(PR_SET_DUMPABLE, 0);  // so that the same user's other processes cannot read the secret
  std::string bytes;
  while (socket) bytes += ReadSome(socket);
  std::optional<Briefing> briefing = Unpacked<Briefing>(bytes);
  if (!briefing) return Failure("refused: only what the job itself has started may do this");
  return *std::move(briefing);
}

}  // namespace berth::shim
