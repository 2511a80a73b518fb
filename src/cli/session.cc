#include "cli/session.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "schema/error_codes.h"

namespace berth::cli {
namespace {

constexpr auto kLongestOpening = std::chrono::minutes(2);
// Longer than for a request: asking holds up keys, and each forwarded connection asks for itself.
constexpr auto kLongestQuiet = std::chrono::seconds(8);

std::unexpected<Error> UnreadableFrame() {
  return Fail(ErrorCode::kInternal, "cannot read what the server sent in the session");
}

// From {"error": {"code": ..., "message": ...}}.
std::unexpected<Error> FailureIn(const std::string& json) {
  google::protobuf::Struct outer;
  if (!google::protobuf::util::JsonStringToMessage(json, &outer).ok()) return UnreadableFrame();
  auto& fields = *(*outer.mutable_fields())["error"].mutable_struct_value()->mutable_fields();
  v1::Error error;
  error.set_code(fields["code"].string_value());
  error.set_message(fields["message"].string_value());
  if (error.message().empty()) return UnreadableFrame();
  return std::unexpected(schema::FromMessage(error));
}

}  // namespace

Result<Session> Session::Open(const Client& client, const v1::SessionRequest& request) {
  Client own = client.Another();
  BERTH_ASSIGN(Client::Upgraded upgraded, own.OpenWebSocket("/v1/session"));
  Session session(std::move(own), std::move(upgraded.connection));
  session.reader_.Feed(upgraded.unread);
  v1::SessionInput input;
  *input.mutable_open() = request;
  BERTH_TRY(session.connection_.Write(EncodeFrame(Opcode::kBinary, input.SerializeAsString())));
  session.connection_.StopBlocking();
  BERTH_ASSIGN(const auto first, session.Receive(Clock::now() + kLongestOpening));
  if (!first) return Fail(ErrorCode::kUnavailable, "the session did not open in time");
  if (!first->opened()) return UnreadableFrame();
  return session;
}

Deadline Session::due() const {
  return client_.epoch() > 0 ? quiet_since_ + kLongestQuiet : Deadline::max();
}

void Session::Send(const v1::SessionInput& input) {
  unsent_ += EncodeFrame(Opcode::kBinary, input.SerializeAsString());
  Flush();
}

void Session::Flush() {
  if (!unsent_.empty()) unsent_.erase(0, connection_.WriteSome(unsent_).value_or(unsent_.size()));
}

Result<std::optional<v1::SessionOutput>> Session::Receive(Deadline deadline) {
  while (true) {
    BERTH_ASSIGN(const std::optional<Frame> frame, reader_.Take());
    if (!frame) {
      const auto bytes = connection_.Read(std::min(deadline, due()), -1);
      const bool is_quiet = bytes && !*bytes;
      if (is_quiet && Clock::now() < due()) return std::nullopt;
      if (is_quiet ? !client_.CheckLeader() : !bytes || (*bytes)->empty()) break;
      if (!is_quiet) reader_.Feed(**bytes);
      quiet_since_ = Clock::now();
    } else if (frame->opcode == Opcode::kBinary) {
      v1::SessionOutput output;
      if (!output.ParseFromString(frame->bytes)) return UnreadableFrame();
      return output;
    } else if (frame->opcode == Opcode::kText) {
      return FailureIn(frame->bytes);
    } else if (frame->opcode == Opcode::kClose) {
      break;
    } else if (frame->opcode == Opcode::kPing && unsent_.empty()) {
      unsent_ = EncodeFrame(Opcode::kPong, frame->bytes);
      Flush();
    }
  }
  was_cut_ = true;
  return Fail(ErrorCode::kUnavailable, "the connection to the server was lost");
}

}  // namespace berth::cli
