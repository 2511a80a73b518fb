#include "api/http_api.h"

#include <utility>

#include "api/http_calls.h"
#include "api/probes.h"
#include "api/routes.h"
#include "api/static_files.h"
#include "base/text.h"

namespace berth::api {
namespace {

constexpr int kTooManyRequests = 429;

Credentials CredentialsOf(const net::ServerRequest& request) {
  return {request.peer.uid, std::string(request.Header("authorization")), request.peer.address};
}

bool IsBinary(const net::ServerRequest& request) {
  return request.verb == "POST" && request.target.starts_with("/berth.") &&
         request.Header("content-type").starts_with(kProtobufType);
}

// Only the first choice counts: many libraries list text/plain after JSON by default.
bool WantsRawLogs(const net::ServerRequest& request, const Method& method) {
  return method.descriptor->output_type() == v1::LogChunk::descriptor() &&
         request.Header("accept").starts_with("text/plain");
}

// A browser lets any page open a WebSocket to any server, and tells only whose page it is.
bool IsCrossOrigin(const net::ServerRequest& request) {
  const std::string origin = ToLower(request.Header("origin"));
  const std::string host = ToLower(request.Header("host"));
  return !origin.empty() && origin != "http://" + host && origin != "https://" + host;
}

Result<> CheckUpgrade(const net::ServerRequest& request) {
  if (!request.wants_websocket) {
    return Invalid("a session is a two-way stream: open a WebSocket to /v1/session, or use gRPC");
  }
  if (IsCrossOrigin(request)) {
    return Fail(ErrorCode::kDenied, "a page from {} may not open a session on this server",
                Printable(request.Header("origin")));
  }
  if (request.target.contains('?')) {
    return Invalid("a session takes no parameters: put them in its first message, `open`");
  }
  return {};
}

}  // namespace

bool HttpApi::WantsBody(const net::ServerRequest& head) {
  return !dispatcher_.IsStranger(CredentialsOf(head));
}

Subscription HttpApi::Handle(net::ServerRequest request, net::ServerReply& reply) {
  if (IsBinary(request)) return HandleBinary(std::move(request), reply);
  if (AnswerProbe(request, host_, reply) || AnswerStaticFile(request, reply)) return nullptr;
  return HandleRest(std::move(request), reply);
}

void HttpApi::Refuse(const net::ServerRequest& request, int status, const std::string& why,
                     net::ServerReply& reply) {
  const ReplyForm form = IsBinary(request) ? ReplyForm::kBinary : ReplyForm::kJson;
  if (status != kTooManyRequests) {
    return MakeHttpCall(form, reply, FailureHead{ErrorCode::kInvalid, status})
        ->Fail({ErrorCode::kInvalid, why});
  }
  // A server that is merely busy must not be restarted as dead.
  if (AnswerProbe(request, host_, reply)) return;
  MakeHttpCall(form, reply)
      ->Fail({.code = ErrorCode::kExhausted, .message = why, .retry_after_seconds = 1});
}

CallPtr HttpApi::HandleBinary(net::ServerRequest request, net::ServerReply& reply) {
  CallPtr call = MakeHttpCall(ReplyForm::kBinary, reply);
  const Result<const Method*> method = dispatcher_.Find(request.target);
  if (!method) {
    dispatcher_.Refuse(method.error(), CredentialsOf(request), call);
    return call;
  }
  if ((*method)->descriptor->client_streaming()) {
    request.wants_websocket = false;
    dispatcher_.Refuse(CheckUpgrade(request).error(), CredentialsOf(request), call);
    return call;
  }
  dispatcher_.Dispatch(
      **method, CredentialsOf(request),
      [body = std::move(request.body)](Message& into) { return ParseBinaryRequest(body, into); },
      call);
  return call;
}

CallPtr HttpApi::HandleRest(net::ServerRequest request, net::ServerReply& reply) {
  const Credentials credentials = CredentialsOf(request);
  const RouteMatch match = MatchRoute(request.verb, request.target);
  if (match.method == nullptr) {
    CallPtr call = MakeHttpCall(
        ReplyForm::kJson, reply,
        FailureHead{ErrorCode::kInvalid, 405, {{"Allow", Join(match.allowed_verbs, ", ")}}});
    const ErrorCode code = match.allowed_verbs.empty() ? ErrorCode::kNotFound : ErrorCode::kInvalid;
    dispatcher_.Refuse({code, match.hint}, credentials, call);
    return call;
  }
  const Method& method = dispatcher_.Find(*match.method);
  if (method.descriptor->client_streaming()) return HandleWebSocket(method, request, reply);
  CallPtr call =
      MakeHttpCall(WantsRawLogs(request, method) ? ReplyForm::kRawLogs : ReplyForm::kJson, reply);
  dispatcher_.Dispatch(
      method, credentials,
      [&method, request = std::move(request)](Message& into) {
        return DecodeRestRequest(*method.descriptor,
                                 {request.target, request.body, request.Header("idempotency-key")},
                                 into);
      },
      call);
  return call;
}

CallPtr HttpApi::HandleWebSocket(const Method& method, const net::ServerRequest& request,
                                 net::ServerReply& reply) {
  const bool binary = request.Header("accept").starts_with(kProtobufType);
  CallPtr call = MakeWebSocketCall(binary ? ReplyForm::kBinary : ReplyForm::kJson, reply);
  dispatcher_.Dispatch(
      method, CredentialsOf(request),
      [checked = CheckUpgrade(request)](Message&) { return checked; }, call);
  return call;
}

}  // namespace berth::api
