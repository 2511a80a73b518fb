#include "cli/client.h"

#include <sys/random.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/check.h"
#include "base/text.h"
#include "cli/saved_servers.h"
#include "cli/terminal.h"
#include "net/base64.h"
#include "schema/error_codes.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

constexpr Clock::duration kLeaderCheckInterval = 3s;

// A frame of a streamed reply is a kind, a big-endian length, and that many bytes.
enum class FrameKind : char { kMessage = 0, kError = 1, kEnd = 2 };
constexpr size_t kFrameHeaderBytes = 5;

std::optional<std::pair<FrameKind, std::string>> TakeFrame(std::string& body) {
  if (body.size() < kFrameHeaderBytes) return std::nullopt;
  size_t length = 0;
  for (size_t i = 1; i < kFrameHeaderBytes; ++i) {
    length = (length << 8U) | static_cast<unsigned char>(body[i]);
  }
  if (body.size() < kFrameHeaderBytes + length) return std::nullopt;
  std::pair frame(static_cast<FrameKind>(body[0]), body.substr(kFrameHeaderBytes, length));
  body.erase(0, kFrameHeaderBytes + length);
  return frame;
}

// The server did nothing, and will take the same request in a moment.
bool AsksForPause(const Error& error) {
  return error.code == ErrorCode::kExhausted && error.retry_after_seconds == 1;
}

// 16 random bytes in base64.
std::string WebSocketKey() {
  std::array<char, 16> bytes{};
  BERTH_CHECK(getrandom(bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return net::EncodeBase64({bytes.data(), bytes.size()});
}

// A submission always carries its idempotency key.
bool IsRepeatable(std::string_view method) {
  constexpr std::array kVerbs = {"Get", "List", "Explain", "Submit", "Cancel", "Put"};
  return std::ranges::any_of(kVerbs,
                             [method](const char* verb) { return method.starts_with(verb); });
}

Error Unreadable() {
  return {ErrorCode::kInternal, "cannot read the server's reply: check that it is a Berth server"};
}

}  // namespace

Result<Client> Client::For(const Invocation& invocation, StartServer start) {
  BERTH_ASSIGN(const std::optional<RemoteServer> remote, ChooseServer(invocation));
  if (remote) return To(*remote);
  Target target;
  if (!invocation.Has("state")) target.folder = FindSystemService();
  if (target.folder) return Client(std::move(target), StartServer::kNever);
  BERTH_ASSIGN(target.folder, StateFolder::Find(invocation.Get("state")));
  return Client(std::move(target), start);
}

Result<Client> Client::To(const RemoteServer& server) {
  Target target{.token = server.token,
                .token_file = server.token_file,
                .ca_file = server.ca_file,
                .name = server.name};
  BERTH_ASSIGN(target.addresses, ParseServers(server.address));
  return Client(std::move(target), StartServer::kNever);
}

Result<> Client::Connect(Clock::duration patience) {
  if (connection_) return {};
  if (target_.folder) {
    BERTH_ASSIGN(connection_, ConnectToFolder(*target_.folder, start_));
    start_ = std::min(start_, StartServer::kIfCrashed);
    return {};
  }
  LeaderSearch search(target_.addresses, target_.ca_file, target_.leader);
  BERTH_ASSIGN(connection_, search.Connect(patience));
  target_.leader = search.leader();
  return {};
}

Result<> Client::Exchange(std::string_view method, const Message& request, Message& response,
                          Clock::duration patience) {
  bool fate_is_known = true;
  for (Retry retry(kLongestTakeover);;) {
    Result<> done = ExchangeOnce(method, request, response, patience);
    if (done) return done;
    fate_is_known &= was_refused_;
    const bool rides_out = epoch() > 0 && patience >= kLongestTakeover && IsRepeatable(method);
    if ((rides_out || AsksForPause(done.error())) && retry.After(done.error())) continue;
    if (done.error().code == ErrorCode::kUnavailable) was_refused_ = fate_is_known;
    return done;
  }
}

Result<> Client::ExchangeOnce(std::string_view method, const Message& request, Message& response,
                              Clock::duration patience) {
  was_refused_ = false;
  BERTH_TRY(Connect(std::min(patience, kLongestTakeover)));
  BERTH_TRY(Send(method, request));
  Result<> received = Receive(response, Clock::now() + patience);
  if (received || received.error().code != ErrorCode::kUnavailable) return received;
  // Behind a balancer, another connection may lead to another server.
  connection_.reset();
  if (!was_refused_ && !IsRepeatable(method) && method != "WaitJob") {
    received.error().message +=
        "\nIts answer was lost, so it may have acted: check before you retry";
  }
  return received;
}

Result<> Client::Send(std::string_view method, const Message& request) {
  const std::string body = request.SerializeAsString();
  return SendRequest(
      fmt::format("POST /berth.v1.Berth/{}", method),
      fmt::format("Content-Type: application/x-protobuf\r\nContent-Length: {}\r\n\r\n{}",
                  body.size(), body));
}

Result<Client::Upgraded> Client::OpenWebSocket(std::string_view path) {
  BERTH_TRY(SendRequest(
      fmt::format("GET {}", path),
      fmt::format("Accept: application/x-protobuf\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
                  WebSocketKey())));
  BERTH_TRY(ReadToEnd(Clock::now() + 30s));
  if (reply_.status() != 101) return Refusal(reply_.body());
  return Upgraded{*std::exchange(connection_, std::nullopt), reply_.rest()};
}

Result<> Client::SendRequest(std::string_view verb_and_path, std::string_view rest) {
  was_refused_ = false;
  if (!reply_.keeps_connection()) connection_.reset();
  reply_ = {};
  BERTH_TRY(Connect());
  RenewToken();
  next_leader_check_ = Clock::now() + kLeaderCheckInterval;
  const auto written = connection_->Write(fmt::format(
      "{} HTTP/1.1\r\nHost: {}\r\n{}{}", verb_and_path,
      target_.folder ? "localhost" : address().Authority(),
      target_.token.empty() ? "" : fmt::format("Authorization: Bearer {}\r\n", target_.token),
      rest));
  if (written) return {};
  // A server that refuses a request by its head does not wait for the body.
  if (ReadToEnd(Clock::now()) && reply_.status() != 200)
    return Drop(Refusal(reply_.body()).error());
  return Drop(written.error());
}

Result<> Client::Receive(Message& response, Deadline deadline) {
  BERTH_TRY(ReadToEnd(deadline));
  if (reply_.status() != 200 || !reply_.is_protobuf()) return Refusal(reply_.body());
  if (!response.ParseFromString(reply_.body())) return Drop(Unreadable());
  return {};
}

Result<Client::Arrival> Client::Next(Message& message, Deadline deadline, int wake_fd) {
  while (true) {
    if (reply_.status() != 0 && reply_.status() != 200) {
      BERTH_TRY(ReadToEnd(Clock::now() + 10s));
      return Refusal(reply_.body());
    }
    if (const auto frame = TakeFrame(reply_.body())) {
      if (frame->first == FrameKind::kMessage) {
        if (!message.ParseFromString(frame->second)) return Drop(Unreadable());
        return Arrival::kMessage;
      }
      if (frame->first != FrameKind::kEnd) return Drop(Refusal(frame->second).error());
      std::ignore = ReadToEnd(Clock::now() + 10s);  // failing that, the next call reconnects
      return Arrival::kEnd;
    }
    if (reply_.complete()) return Drop({ErrorCode::kUnavailable, "the server's reply broke off"});
    BERTH_ASSIGN(const bool arrived, ReadMore(deadline, wake_fd));
    if (!arrived) return Arrival::kNothingYet;
  }
}

Result<bool> Client::ReadMore(Deadline deadline, int wake_fd) {
  Result<std::optional<std::string>> bytes;
  while (true) {
    const Deadline check = epoch() > 0 ? next_leader_check_ : Deadline::max();
    bytes = connection_->Read(std::min(deadline, check), wake_fd);
    if (!bytes) return Drop(bytes.error());
    if (*bytes) break;
    if (Clock::now() < check) return false;
    BERTH_TRY(CheckLeader());
  }
  next_leader_check_ = Clock::now() + kLeaderCheckInterval;
  if ((*bytes)->empty()) return Drop({ErrorCode::kUnavailable, "the server closed the connection"});
  if (const auto fed = reply_.Feed(**bytes); !fed) return Drop(fed.error());
  return true;
}

// Silence alone shows nothing, since a job may be silent for hours.
Result<> Client::CheckLeader() {
  LeaderSearch search(target_.addresses, target_.ca_file, target_.leader);
  const bool is_replaced = search.FindSuccessor();
  next_leader_check_ = Clock::now() + kLeaderCheckInterval;
  if (!is_replaced) return {};
  target_.leader = search.leader();
  return Drop({ErrorCode::kUnavailable, "another server has taken over"});
}

bool Client::RenewToken() {
  // A pipe, as from `<(command)`, can be read only once.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(target_.token_file, ignored)) return false;
  const Result<std::string> token = ReadTokenFile(target_.token_file);
  return token && std::exchange(target_.token, *token) != *token;
}

Result<> Client::ReadToEnd(Deadline deadline) {
  while (!reply_.complete()) {
    BERTH_ASSIGN(const bool arrived, ReadMore(deadline, -1));
    if (!arrived) return Drop({ErrorCode::kUnavailable, "the server did not answer in time"});
  }
  return {};
}

std::unexpected<Error> Client::Refusal(const std::string& bytes) {
  v1::Error message;
  if (!reply_.is_protobuf() || !message.ParseFromString(bytes)) {
    was_refused_ = reply_.status() >= 400 && reply_.status() < 500;
    const bool from_proxy = reply_.status() >= 502 && reply_.status() <= 504;
    return Drop(Fail(from_proxy ? ErrorCode::kUnavailable : ErrorCode::kInternal,
                     "the reply (HTTP status {}) is not Berth's: check the server's address, and "
                     "whether it needs https://",
                     reply_.status())
                    .error());
  }
  was_refused_ = true;
  Error error = schema::FromMessage(message);
  if (error.code == ErrorCode::kUnauthenticated && RenewToken()) {
    error = {ErrorCode::kUnavailable, "the token has been replaced by a new one"};
  } else if (error.code == ErrorCode::kUnauthenticated && target_.token.empty() &&
             !target_.folder) {
    error.message = "this server needs a token: set BERTH_TOKEN to one from `berth token create`";
  } else if (error.code == ErrorCode::kUnauthenticated && !target_.name.empty()) {
    error.message += fmt::format("\n`berth login {}` saves another token", target_.name);
  }
  return std::unexpected(std::move(error));
}

std::unexpected<Error> Client::Drop(Error error) {
  connection_.reset();
  return std::unexpected(std::move(error));
}

bool Retry::After(const Error& error, int wake_fd) {
  if (error.code != ErrorCode::kUnavailable && !AsksForPause(error)) return false;
  const Deadline now = Clock::now();
  if (!first_failure_) {
    first_failure_ = now;
    Remark(fmt::format("{}; trying again", Split(error.message, '\n')[0]));
  }
  const Clock::duration failing = now - *first_failure_;
  if (failing > patience_) return false;
  const Clock::duration least = AsksForPause(error) ? 1000ms : 20ms;
  AwaitInput(-1, now + std::clamp<Clock::duration>(failing / 4, least, 2s), wake_fd);
  return true;
}

void Retry::Succeeded() { first_failure_.reset(); }

}  // namespace berth::cli
