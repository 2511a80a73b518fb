#include "cli/servers.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "cli/http_reply.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// A frozen server's kernel still accepts connections. A slow one gets longer in each round.
constexpr Clock::duration kFirstProbePatience = 1s;
constexpr Clock::duration kLastProbePatience = 8s;
// A standby that takes over closes its port for a moment.
constexpr Clock::duration kHandoverGap = 2s;

Result<HttpReply> ReadProbeReply(Connection& connection, const ServerAddress& address,
                                 Deadline deadline) {
  HttpReply reply;
  while (!reply.complete()) {
    BERTH_ASSIGN(const std::optional<std::string> bytes, connection.Read(deadline, -1));
    if (!bytes) {
      return Fail(ErrorCode::kUnavailable, "the server at {} does not answer", address.Authority());
    }
    if (bytes->empty()) {
      return Fail(ErrorCode::kUnavailable, "the server closed the connection{}",
                  address.tls ? "" : " (if it uses TLS, write https://)");
    }
    BERTH_TRY(reply.Feed(*bytes));
  }
  return reply;
}

}  // namespace

Result<std::vector<ServerAddress>> ParseServers(std::string_view text) {
  std::vector<ServerAddress> addresses;
  for (const std::string_view part : Split(text, ',')) {
    BERTH_ASSIGN(addresses.emplace_back(), ServerAddress::Parse(part));
    if (addresses.back().tls == addresses.front().tls) continue;
    return Invalid(
        "of {} and {} only one uses TLS, and both would get the token: write https:// before all "
        "of them, or http://",
        addresses.front().Authority(), addresses.back().Authority());
  }
  return addresses;
}

Result<LeaderSearch::Answer> LeaderSearch::Ask(const ServerAddress& address,
                                               Clock::duration patience) {
  BERTH_ASSIGN(Connection connection, Connection::ToAddress(address, ca_file_, patience));
  BERTH_TRY(connection.Write(
      fmt::format("GET /leaderz HTTP/1.1\r\nHost: {}\r\nAccept: application/x-protobuf\r\n\r\n",
                  address.Authority())));
  BERTH_ASSIGN(HttpReply reply, ReadProbeReply(connection, address, Clock::now() + patience));
  if (reply.status() >= 502 && reply.status() <= 504) {
    v1::Error error;
    const bool is_standby = reply.is_protobuf() && error.ParseFromString(reply.body());
    expects_takeover_ = true;
    return Fail(ErrorCode::kUnavailable, "{}: {}", address.Authority(),
                is_standby ? Printable(error.message()) : "its proxy reaches no server");
  }
  // Whatever else it says, the request itself will get a better answer.
  Answer answer;
  const std::vector<std::string_view> words = Split(Trim(reply.body()), ' ');
  if (words.size() == 2 && words[0] == "epoch") {
    answer.epoch = ParseNumber<int64_t>(words[1]).value_or(0);
  }
  if (Trim(reply.body()) == "simulated") {
    static std::once_flag remarked;
    std::call_once(remarked, Remark, "this is a demo: its nodes and jobs are simulated");
  }
  if (reply.status() == 200 && reply.keeps_connection()) answer.connection = std::move(connection);
  return answer;
}

Result<Connection> LeaderSearch::AskEach(Clock::duration patience) {
  std::vector<Error> errors;
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const size_t index = (leader_.index + i) % addresses_.size();
    const Deadline asked = Clock::now();
    Result<Answer> answer = Ask(addresses_[index], patience);
    if (answer) {
      leader_ = {index, answer->epoch};
      if (answer->connection) return *std::move(answer->connection);
      return Connection::ToAddress(addresses_[index], ca_file_);
    }
    expects_takeover_ |= Clock::now() - asked >= patience;
    errors.push_back(std::move(answer).error());
  }
  if (errors.size() == 1) return std::unexpected(errors.front());
  Error all{errors.front().code, "none of the servers leads"};
  for (const Error& error : errors) {
    if (error.code == ErrorCode::kUnavailable) all.code = error.code;
    all.message += "\n" + error.message;
  }
  return std::unexpected(std::move(all));
}

Result<Connection> LeaderSearch::Connect(Clock::duration patience) {
  const Deadline start = Clock::now();
  expects_takeover_ = leader_.epoch > 0;
  bool has_remarked = patience < 10s;
  const Clock::duration least = addresses_.size() > 1 ? kHandoverGap : 0s;
  Clock::duration each = addresses_.size() > 1 ? kFirstProbePatience : kLastProbePatience / 2;
  while (true) {
    const Deadline round = Clock::now();
    Result<Connection> found = AskEach(each);
    const Clock::duration spent = Clock::now() - start;
    if (found || found.error().code != ErrorCode::kUnavailable ||
        spent >= (expects_takeover_ ? patience : std::min(patience, least))) {
      return found;
    }
    if (expects_takeover_ && spent > 1s && !std::exchange(has_remarked, true)) {
      Remark(fmt::format("{}; waiting", Split(found.error().message, '\n')[0]));
    }
    if (Clock::now() - round >= each) each = std::min(each * 3 / 2, kLastProbePatience);
    AwaitInput(-1, Clock::now() + 100ms);
  }
}

bool LeaderSearch::FindSuccessor() {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const size_t index = (leader_.index + i) % addresses_.size();
    const Result<Answer> answer = Ask(addresses_[index], 2 * kFirstProbePatience);
    if (!answer || answer->epoch == 0) continue;
    if (answer->epoch == leader_.epoch) return false;
    leader_ = {index, answer->epoch};
    return true;
  }
  return false;
}

}  // namespace berth::cli
