#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/process.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/relay.h"
#include "cli/replica_choice.h"
#include "cli/verbs.h"
#include "schema/job_rules.h"
#include "schema/timestamps.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// How long after its start a replica may take to listen before connections are refused.
constexpr Duration kTimeToListen = 10s;

struct Forward {
  // 0 for any that is free.
  std::optional<uint16_t> local;
  uint16_t remote = 0;
  Fd listener;
};

Result<Forward> ParseForward(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  Forward forward{.remote = ParseNumber<uint16_t>(parts.back()).value_or(0)};
  if (parts.size() == 2) forward.local = parts[0].empty() ? 0 : ParseNumber<uint16_t>(parts[0]);
  if (forward.remote == 0 || (parts.size() > 1 && !forward.local)) {
    return Misuse("\"{}\" is not a port: write 8888, or 9000:8888 to reach it at 9000", text);
  }
  return forward;
}

Result<> ListenAt(uint16_t port, Forward& forward) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int on = 1;
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
      bind(listener.get(), generic, size) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), generic, &size) != 0) {
    return SystemError(fmt::format("listen on 127.0.0.1:{}", port));
  }
  forward.local = ntohs(address.sin_port);
  forward.listener = std::move(listener);
  return {};
}

// A job that runs as a process may be on this machine, and then needs its port for itself.
Result<> Listen(Forward& forward, bool job_may_be_here) {
  if (!forward.local && !job_may_be_here && ListenAt(forward.remote, forward)) return {};
  auto listening = ListenAt(forward.local.value_or(0), forward);
  if (!listening)
    listening.error().message += fmt::format(". Write :{} for any free port", forward.remote);
  return listening;
}

// Closing with input unread would reset the connection, and the peer could lose its reply.
void CloseGently(const Fd& socket) {
  shutdown(socket.get(), SHUT_WR);
  std::array<char, 16384> unwanted;
  for (const Deadline deadline = Clock::now() + 5s;
       Clock::now() < deadline && AwaitInput(socket.get(), deadline);) {
    if (read(socket.get(), unwanted.data(), unwanted.size()) <= 0) return;
  }
}

// Makes the peer's next read fail, so that it does not take a broken stream for a whole one.
void Reset(const Fd& socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

// Each listener and each connection has a thread, which only the end of the process stops.
class Forwarder {
 public:
  Forwarder(const Client& client, WantedReplica wanted)
      : client_(client.Another()), wanted_(std::move(wanted)) {}

  void Serve(const Forward& forward) {
    while (true) {
      Fd socket(accept4(forward.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket) {
        std::this_thread::sleep_for(50ms);
        continue;
      }
      ++connections_;
      std::thread([this, socket = std::move(socket), port = forward.remote] {
        Carry(socket, port);
        --connections_;
      }).detach();
    }
  }

  void AwaitConnections(Deadline deadline) const {
    while (connections_ > 0 && Clock::now() < deadline) std::this_thread::sleep_for(10ms);
  }

 private:
  void Carry(const Fd& socket, uint16_t port) const {
    auto session = Open(port);
    if (!session) {
      Remark(fmt::format("port {}: {}", port, session.error().message));
      return Reset(socket);
    }
    const auto relayed = Relay(*session, {.in = socket.get(), .out = socket.get()});
    return relayed ? CloseGently(socket) : Reset(socket);
  }

  // Waits out a restart of the job or the server, and the time that a replica takes to listen.
  Result<Session> Open(uint16_t port) const {
    v1::SessionRequest request = RequestFor(wanted_);
    request.set_port(port);
    auto session = Session::Open(client_, request);
    Client client = client_.Another();
    std::optional<Deadline> give_up;
    for (int attempts = 0; !session && session.error().code != ErrorCode::kDenied;) {
      BERTH_ASSIGN(const v1::Job job, AwaitReplica(client, wanted_, nullptr));
      const v1::Replica* replica = wanted_.In(job);
      if (replica == nullptr) break;
      if (std::exchange(attempts, job.attempts_size()) != job.attempts_size()) {
        const Duration age = WallClock() - schema::FromTimestamp(replica->start_time());
        give_up = Clock::now() + kTimeToListen - std::clamp(age, Duration::zero(), kTimeToListen);
      }
      session = Session::Open(client_, request);
      const bool is_awaited =
          replica->state() == v1::Replica::running && !replica->ready() && replica->port() == port;
      if (session || (Clock::now() >= give_up && !is_awaited)) break;
      std::this_thread::sleep_for(200ms);
    }
    return session;
  }

  Client client_;
  WantedReplica wanted_;
  std::atomic<int> connections_ = 0;
};

}  // namespace

Result<int> PortForward(const Invocation& invocation) {
  std::vector<Forward> forwards;
  for (size_t i = 1; i < invocation.operands.size(); ++i) {
    BERTH_ASSIGN(forwards.emplace_back(), ParseForward(invocation.operands[i]));
  }
  if (forwards.empty())
    return Misuse("port-forward needs a port, as in `berth port-forward 4812 8888`");
  BERTH_ASSIGN(ReplicaChoice choice, ReplicaChoice::From(invocation));
  BERTH_ASSIGN(const auto server,
               choice.client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  if (server.role() != "operator" && server.user() != choice.job.owner()) {
    return Fail(ErrorCode::kDenied, "job {} is {}'s: only they and operators may reach its ports",
                choice.wanted.job.Text(), choice.job.owner());
  }
  for (Forward& forward : forwards) BERTH_TRY(Listen(forward, server.backend() == "local"));
  BERTH_TRY(choice.AwaitStart());
  for (const Forward& forward : forwards) {
    Remark(fmt::format("forwarding 127.0.0.1:{} to port {} of job {}", *forward.local,
                       forward.remote, choice.wanted.job.Text()));
    BERTH_TRY(Print(fmt::format("127.0.0.1:{}\n", *forward.local)));
  }

  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  RaiseOpenFileLimit();
  Forwarder forwarder(choice.client, choice.wanted);
  for (const Forward& forward : forwards) {
    std::thread([&forwarder, &forward] { forwarder.Serve(forward); }).detach();
  }
  const auto ended = Await(choice.client, choice.wanted.job);
  forwarder.AwaitConnections(Clock::now() + 5s);
  Remark(ended ? DescribeOutcome(*ended) : ended.error().message);
  _exit(ended ? 0 : 1);
}

}  // namespace berth::cli
