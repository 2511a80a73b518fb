#include "dashboard/socket_relay.h"

#include <utility>

#include "api/http_calls.h"
#include "api/static_files.h"
#include "base/digest.h"
#include "base/text.h"
#include "cli/background.h"
#include "cli/http_reply.h"

namespace berth::dashboard {
namespace {

void SendFailure(net::ServerReply& reply, const Error& error) {
  api::MakeHttpCall(api::ReplyForm::kJson, reply)->Fail(error);
}

// Another site's page comes under its own name, even if that has been pointed at 127.0.0.1. The
// port may be any, since ssh can forward it.
bool IsForLoopback(const net::ServerRequest& request) {
  std::string host = ToLower(request.Header("host"));
  if (host.contains(':') && !host.ends_with(']')) host.erase(host.rfind(':'));
  return host == "127.0.0.1" || host == "localhost" || host == "[::1]";
}

std::string ToServerRequest(const net::ServerRequest& request) {
  std::string text = fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n",
                                 request.verb, request.target, request.body.size());
  for (const char* name : {"accept", "content-type", "idempotency-key"}) {
    const std::string_view value = request.Header(name);
    if (!value.empty()) text += fmt::format("{}: {}\r\n", name, value);
  }
  return text + "\r\n" + request.body;
}

// One request's connection to the server, which is read only as fast as the browser takes it.
class Exchange {
 public:
  Exchange(net::EventLoop& loop, cli::Connection server, net::ServerReply& browser, bool head_only)
      : loop_(loop), server_(std::move(server)), browser_(browser), head_only_(head_only) {
    AwaitServer();
  }

 private:
  void AwaitServer() {
    watch_ = loop_.Watch(server_.fd(), net::EventLoop::Ready::kToRead, [this] {
      const Result<> passed = PassOn();
      if (passed) return;
      watch_.reset();
      begun_ ? browser_.Abort() : SendFailure(browser_, passed.error());
    });
  }

  Result<> PassOn() {
    BERTH_ASSIGN(const std::optional<std::string> bytes, server_.Read(cli::Clock::now(), -1));
    if (!bytes) return {};
    if (bytes->empty()) return Fail(ErrorCode::kUnavailable, "the server closed the connection");
    BERTH_TRY(answer_.Feed(*bytes));
    if (answer_.status() == 0) return {};
    watch_.reset();
    if (!begun_ && (answer_.complete() || head_only_)) {
      browser_.Send(Head(), answer_.body());
      return {};
    }
    if (!std::exchange(begun_, true)) browser_.Begin(Head());
    const bool is_last = answer_.complete();
    browser_.Write(std::exchange(answer_.body(), {}),
                   is_last ? Task() : Task([this] { AwaitServer(); }));
    if (is_last) browser_.End();
    return {};
  }

  net::ReplyHead Head() const {
    net::ReplyHead head{
        answer_.status(), answer_.Header("content-type"), {{"X-Content-Type-Options", "nosniff"}}};
    const std::string_view pause = answer_.Header("retry-after");
    if (!pause.empty()) head.headers.emplace_back("Retry-After", pause);
    return head;
  }

  net::EventLoop& loop_;
  cli::Connection server_;
  net::ServerReply& browser_;
  const bool head_only_;
  cli::HttpReply answer_;
  bool begun_ = false;
  Subscription watch_;
};

}  // namespace

SocketRelay::SocketRelay(net::EventLoop& loop, StateFolder folder, std::string_view secret)
    : loop_(loop),
      folder_(std::move(folder)),
      authorization_digest_(Sha256(fmt::format("Bearer {}", secret))) {}

bool SocketRelay::HasSecret(const net::ServerRequest& request) const {
  return Sha256(request.Header("authorization")) == authorization_digest_;
}

bool SocketRelay::WantsBody(const net::ServerRequest& head) { return HasSecret(head); }

Subscription SocketRelay::Handle(net::ServerRequest request, net::ServerReply& reply) {
  Result<Subscription> work = Forward(request, reply);
  if (!work) SendFailure(reply, work.error());
  return work.value_or(nullptr);
}

void SocketRelay::Refuse(const net::ServerRequest& /*request*/, int status, const std::string& why,
                         net::ServerReply& reply) {
  api::MakeHttpCall(api::ReplyForm::kJson, reply, api::FailureHead{ErrorCode::kInvalid, status})
      ->Fail({ErrorCode::kInvalid, why});
}

Result<Subscription> SocketRelay::Forward(const net::ServerRequest& request,
                                          net::ServerReply& reply) {
  if (!IsForLoopback(request)) {
    return Fail(ErrorCode::kDenied, "this dashboard answers only as 127.0.0.1 or localhost");
  }
  if (api::AnswerStaticFile(request, reply)) return nullptr;
  if (!HasSecret(request)) {
    return Fail(ErrorCode::kUnauthenticated,
                "this dashboard needs the secret of the `berth dashboard` that serves it: open the "
                "link that it printed");
  }
  BERTH_ASSIGN(cli::Connection server, cli::ConnectToFolder(folder_, cli::StartServer::kNever));
  BERTH_TRY(server.Write(ToServerRequest(request)));
  return std::make_shared<Exchange>(loop_, std::move(server), reply, request.verb == "HEAD");
}

}  // namespace berth::dashboard
