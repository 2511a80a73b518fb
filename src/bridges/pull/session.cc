#include "bridges/pull/session.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/then.h"

namespace berth::bridges::pull {
namespace {

constexpr size_t kLargestReply = size_t{32} << 20U;
constexpr size_t kLongestComplaint = 300;
constexpr size_t kMostConcealed = 32;
constexpr Duration kRenewalLead = std::chrono::minutes(5);
constexpr Duration kLongestQuiet = std::chrono::minutes(5);

// A 403 may be about the token, or about the call.
bool BlamesToken(const Result<Reply>& reply) {
  return !reply && (reply.error().code == ErrorCode::kUnauthenticated ||
                    reply.error().code == ErrorCode::kDenied);
}

}  // namespace

Session::Session(net::EventLoop& loop)
    : loop_(loop), client_(loop, net::HttpClient::Mode::kShared) {}

void Session::Use(const Endpoint& endpoint) {
  if (endpoint == endpoint_) return;
  Conceal(endpoint_.secret_key);
  endpoint_ = endpoint;
  route_ = std::make_shared<net::HttpRoute>(net::HttpRoute{.authorities = endpoint.authorities});
  ++generation_;
  token_.reset();
  logs_in_afresh_ = true;
  quiet_until_ = {};
}

void Session::Send(const Call& call, const Callback<Reply>& done) { Send(call, false, done); }

void Session::Send(const Call& call, bool is_repeat, const Callback<Reply>& done) {
  WithToken(Then(done, [this, call, is_repeat, done](const std::string& token) {
    Exchange(call, "Bearer " + token, [this, call, is_repeat, done, token](Result<Reply> reply) {
      if (!BlamesToken(reply)) return done(std::move(reply));
      if (is_repeat) {
        if (reply.error().code == ErrorCode::kDenied) reply.error().code = ErrorCode::kRefused;
        return done(std::move(reply));
      }
      if (token_ && token_->text == token) {
        token_.reset();
        logs_in_afresh_ = true;
      }
      Send(call, true, done);
    });
  }));
}

void Session::WithToken(const Callback<std::string>& done) {
  if (endpoint_.url.empty()) return done(Fail(ErrorCode::kUnavailable, "it has no keys yet"));
  if (token_ && Now() < token_->renewal) return done(token_->text);
  awaiting_token_.push_back(done);
  if (awaiting_token_.size() > 1) return;
  LogIn(std::exchange(logs_in_afresh_, false), [this, generation = generation_](Result<Token> got) {
    if (generation != generation_) got = Fail(ErrorCode::kUnavailable, "its keys have changed");
    Result<std::string> text;
    if (got) {
      token_ = *got;
      text = got->text;
    } else if (got.error().code == ErrorCode::kUnavailable) {
      text = Fail(ErrorCode::kUnavailable, "cannot log in: {}", got.error().message);
    } else {
      text = Fail(ErrorCode::kUnauthenticated, "cannot log in: {}: check the keys",
                  got.error().message);
    }
    logs_in_afresh_ = !got;
    for (const Callback<std::string>& waiter : std::exchange(awaiting_token_, {})) waiter(text);
  });
}

Result<Session::Token> Session::MakeToken(kube::Json text, Time expiry) {
  if (text.text().empty() || Printable(text.text()) != text.text()) {
    return Fail(ErrorCode::kUnavailable, "the reply has no token");
  }
  Conceal(text.string());
  return Token{text.string(), expiry - std::min(kRenewalLead, (expiry - Now()) / 2)};
}

void Session::Exchange(const Call& call, const std::string& authorization,
                       const Callback<Reply>& done) {
  if (Now() < quiet_until_) {
    return done(Fail(ErrorCode::kUnavailable, "{} has asked for a pause", endpoint_.url));
  }
  net::HttpRequest request{.method = call.method,
                           .url = endpoint_.url + call.path,
                           .headers = call.headers,
                           .body = call.body,
                           .route = route_,
                           .timeout = endpoint_.timeout,
                           .most_body_bytes = kLargestReply};
  if (!authorization.empty()) request.headers.push_back("Authorization: " + authorization);
  const uint64_t number = ++last_call_;
  calls_[number] =
      client_.Send(std::move(request), [this, number, generation = generation_, call,
                                        done](const Result<net::HttpResponse>& response) {
        calls_.erase(number);
        if (generation == generation_) return done(Judge(call, response));
        done(Fail(ErrorCode::kUnavailable, "its address or keys changed during a call"));
      });
}

Result<Reply> Session::Judge(const Call& call, const Result<net::HttpResponse>& response) {
  const std::string subject = endpoint_.url + call.path;
  if (!response) {
    return Fail(ErrorCode::kUnavailable, "no answer from {}: {}", subject,
                Printable(response.error().message));
  }
  const int status = response->status;
  if (status / 100 == 3) {
    return Fail(ErrorCode::kUnavailable,
                "{} redirects, and keys never follow a redirect: give the final address", subject);
  }
  Reply reply{std::make_shared<kube::JsonDocument>(response->body)};
  const kube::Json root = reply.document->root();
  if (response->ok() && IsSuccess(root)) return reply;

  quiet_until_ = Now() + std::min(response->retry_after, kLongestQuiet);
  const std::string complaint = Printable(Redact(Complaint(root)).substr(0, kLongestComplaint));
  // Without the envelope, the answer is some proxy's.
  const bool is_final = !complaint.empty() && status < 500 && status != 408 && status != 429;
  return Fail(status == 401   ? ErrorCode::kUnauthenticated
              : status == 403 ? ErrorCode::kDenied
              : is_final      ? ErrorCode::kRefused
                              : ErrorCode::kUnavailable,
              "{} answers HTTP {}{}", subject, status,
              complaint.empty() ? ", and not as its API does" : ": " + complaint);
}

std::string Session::Redact(std::string text) const {
  constexpr std::string_view kMask = "[secret]";
  const auto mask = [&text, kMask](const std::string& secret) {
    if (secret.empty()) return;
    for (size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + kMask.size())) {
      text.replace(at, secret.size(), kMask);
    }
  };
  for (const std::string& secret : concealed_) mask(secret);
  mask(endpoint_.secret_key);
  mask(endpoint_.access_key);
  return text;
}

void Session::Conceal(const std::string& secret) {
  std::erase(concealed_, secret);
  concealed_.push_back(secret);
  if (concealed_.size() > kMostConcealed) concealed_.pop_front();
}

}  // namespace berth::bridges::pull
