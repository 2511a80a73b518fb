#include "api/http_calls.h"

#include <utility>

#include "berth/v1/api.pb.h"
#include "schema/error_codes.h"
#include "schema/json.h"

namespace berth::api {
namespace {

enum class FrameKind : char { kMessage = 0, kError = 1, kEnd = 2 };

std::string Frame(FrameKind kind, std::string_view bytes) {
  std::string frame(1, std::to_underlying(kind));
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(bytes.size() >> shift);
  frame += bytes;
  return frame;
}

int StatusOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalid: return 400;
    case ErrorCode::kUnauthenticated: return 401;
    case ErrorCode::kDenied: return 403;
    case ErrorCode::kNotFound: return 404;
    case ErrorCode::kConflict: return 409;
    case ErrorCode::kRefused: return 422;
    case ErrorCode::kExhausted: return 429;
    case ErrorCode::kUnavailable: return 503;
    case ErrorCode::kInternal: break;
  }
  return 500;
}

std::string LateFailure(const Error& error) {
  return fmt::format("{{\"error\":{}}}", schema::ToJson(schema::ToMessage(error)));
}

class HttpCall final : public Call {
 public:
  HttpCall(ReplyForm form, net::ServerReply& reply, std::optional<FailureHead> failure_head)
      : form_(form), reply_(reply), failure_head_(std::move(failure_head)) {}

 private:
  // Its one request has been read.
  void ReadInput(Callback<std::optional<Input>> done) override { done(std::nullopt); }

  void WriteAnswer(const Message& reply) override {
    if (form_ == ReplyForm::kBinary || reply.GetDescriptor() != v1::Metrics::descriptor()) {
      return SendWhole({}, reply);
    }
    reply_.Send({.content_type = "text/plain; version=0.0.4; charset=utf-8"},
                static_cast<const v1::Metrics&>(reply).text());
  }

  void WriteOpening() override {
    // A browser must not take a job's output for a page, nor a proxy hold a stream back.
    reply_.Begin({.content_type = form_ == ReplyForm::kBinary    ? kProtobufType
                                  : form_ == ReplyForm::kRawLogs ? kTextType
                                                                 : "application/x-ndjson",
                  .headers = {{"X-Content-Type-Options", "nosniff"}, {"X-Accel-Buffering", "no"}}});
  }

  void WriteMessages(std::span<const Message* const> messages, Task sent) override {
    std::string piece;
    for (const Message* message : messages) {
      switch (form_) {
        case ReplyForm::kJson: piece += schema::ToJson(*message) + '\n'; break;
        case ReplyForm::kRawLogs: piece += static_cast<const v1::LogChunk*>(message)->data(); break;
        case ReplyForm::kBinary: piece += Frame(FrameKind::kMessage, message->SerializeAsString());
      }
    }
    reply_.Write(piece, std::move(sent));
  }

  void WriteEnd() override {
    if (form_ == ReplyForm::kBinary) reply_.Write(Frame(FrameKind::kEnd, ""), nullptr);
    reply_.End();
  }

  void WriteFailure(const Error& error) override {
    const v1::Error message = schema::ToMessage(error);
    if (!opened()) return SendWhole(HeadFor(error), message);
    if (form_ == ReplyForm::kRawLogs) return reply_.Abort();
    reply_.Write(form_ == ReplyForm::kBinary ? Frame(FrameKind::kError, message.SerializeAsString())
                                             : LateFailure(error) + '\n',
                 nullptr);
    reply_.End();
  }

  net::ReplyHead HeadFor(const Error& error) const {
    const ErrorCode code = error.code;
    if (failure_head_ && failure_head_->code == code) {
      return {.status = failure_head_->status, .headers = failure_head_->headers};
    }
    net::ReplyHead head{.status = StatusOf(code)};
    if (code == ErrorCode::kUnauthenticated)
      head.headers.emplace_back("WWW-Authenticate", "Bearer");
    if (error.retry_after_seconds > 0) {
      head.headers.emplace_back("Retry-After", std::to_string(error.retry_after_seconds));
    }
    return head;
  }

  void SendWhole(net::ReplyHead head, const Message& message) {
    const bool binary = form_ == ReplyForm::kBinary;
    head.content_type = binary ? kProtobufType : "application/json";
    reply_.Send(head, binary ? message.SerializeAsString() : schema::ToJson(message) + '\n');
  }

  ReplyForm form_;
  net::ServerReply& reply_;
  std::optional<FailureHead> failure_head_;
};

// Answers in the form of the client's first message.
class WebSocketCall final : public Call {
 public:
  WebSocketCall(ReplyForm form, net::ServerReply& reply)
      : reply_(reply), refusal_(form, reply, std::nullopt) {}

 private:
  void ReadInput(Callback<std::optional<Input>> done) override {
    socket_->Read([this, alive = std::weak_ptr(alive_),
                   done = std::move(done)](net::WebSocketMessage message) {
      if (alive.expired()) return;
      is_json_ = is_json_.value_or(message.is_text);
      done(Input{std::move(message.bytes), message.is_text});
    });
  }

  void WriteAnswer(const Message& reply) override { refusal_.Answer(reply); }

  void WriteOpening() override { socket_ = reply_.Upgrade(); }

  void WriteMessages(std::span<const Message* const> messages, Task sent) override {
    const bool is_json = is_json_.value_or(true);
    std::vector<net::WebSocketMessage> frames;
    frames.reserve(messages.size());
    for (const Message* message : messages) {
      frames.push_back(
          {is_json, is_json ? schema::ToJson(*message) : message->SerializeAsString()});
    }
    socket_->Write(std::move(frames), std::move(sent));
  }

  void WriteEnd() override { socket_->Finish(); }

  void WriteFailure(const Error& error) override {
    if (!opened()) return refusal_.Fail(error);
    socket_->Write({{true, LateFailure(error)}}, nullptr);
    socket_->Finish();
  }

  net::ServerReply& reply_;
  HttpCall refusal_;
  std::shared_ptr<net::WebSocket> socket_;
  std::optional<bool> is_json_;
  // A read that has completed may be delivered after the call is dropped.
  Subscription alive_ = std::make_shared<bool>();
};

}  // namespace

CallPtr MakeWebSocketCall(ReplyForm form, net::ServerReply& reply) {
  return std::make_shared<WebSocketCall>(form, reply);
}

CallPtr MakeHttpCall(ReplyForm form, net::ServerReply& reply,
                     std::optional<FailureHead> failure_head) {
  return std::make_shared<HttpCall>(form, reply, std::move(failure_head));
}

}  // namespace berth::api
