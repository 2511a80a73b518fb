#include "kube/client.h"

#include <algorithm>
#include <utility>

#include "base/boot_time.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/json.h"

namespace berth::kube {
namespace {

// API servers take 100 on a connection, or more.
constexpr int kMaxRequestsInFlight = 64;
constexpr int kMaxRetries = 10;
constexpr Duration kRequestTimeout = std::chrono::seconds(65);
constexpr Duration kLeaseRequestTimeout = std::chrono::seconds(5);
constexpr Duration kMaxRetryAfter = std::chrono::seconds(60);
constexpr Duration kMinRefreshInterval = std::chrono::seconds(5);
constexpr std::string_view kReadyPath = "/readyz";
constexpr Duration kReadyPause = std::chrono::seconds(1);
// The route may be closed to this client, or fail for a cause of its own.
constexpr int kMostReadyChecks = 30;
constexpr std::string_view kWithoutLease = "this server does not hold the Lease";

const char* ContentType(const Request& request) {
  if (request.method != "PATCH") return "Content-Type: application/json";
  return request.is_strategic_patch ? "Content-Type: application/strategic-merge-patch+json"
                                    : "Content-Type: application/merge-patch+json";
}

// As opposed to admission, whose refusals are a 403 too.
bool IsDeniedByRole(const Response& response) {
  return response.status == 403 && RefusalMessage(response).contains("\" cannot ");
}

}  // namespace

std::string RefusalMessage(const Response& response) {
  const JsonDocument status(response.body);
  const std::string_view message = status.root()["message"].text();
  if (response.status == 401) return "the API server does not accept the credentials (HTTP 401)";
  if (!message.empty()) return Printable(message);
  return fmt::format("HTTP {}: {}", response.status, Printable(Trim(response.body).substr(0, 200)));
}

std::string FailureMessage(const Result<Response>& response) {
  return response ? RefusalMessage(*response) : response.error().message;
}

bool IsTransient(const Result<Response>& response) {
  if (!response) return true;
  const int status = response->status;
  return status == 401 || status == 408 || status == 429 || status >= 500;
}

std::string CorePath(std::string_view name_space, std::string_view resource,
                     std::string_view name) {
  return fmt::format("/api/v1/namespaces/{}/{}{}{}", net::UrlEscape(name_space), resource,
                     name.empty() ? "" : "/", net::UrlEscape(name));
}

// A request through all its tries.
class Client::Exchange final : public net::HttpCall, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Client& client, Request request, Callback<Response> done)
      : client_(client), request_(std::move(request)), done_(std::move(done)) {}
  ~Exchange() override { Release(); }

  // Whether it counts against the limit of requests in flight.
  bool is_limited() const { return !is_stream() && !request_.is_for_lease; }

  void SetPaused(bool paused) override {
    if (call_) call_->SetPaused(paused);
  }

  void Start() {
    if (request_.method != "GET" && client_.access_.read_only) {
      return Refuse("this server only observes the cluster");
    }
    if (needs_leave() && SinceBoot() >= client_.leave_->end) {
      return Refuse(kWithoutLease);
    }
    identity_ = client_.identity_;
    net::HttpRequest http{.method = request_.method,
                          .url = identity_->base_url + request_.path,
                          .headers = identity_->headers,
                          .body = request_.body,
                          .route = identity_->route,
                          .timeout = timeout(),
                          .on_data = request_.on_data};
    http.headers.emplace_back("Accept: application/json, */*");
    if (request_.method != "GET") http.headers.emplace_back(ContentType(request_));
    if (is_limited()) ++client_.requests_in_flight_;
    if (needs_leave()) client_.writes_in_flight_.push_back(this);
    auto on_end = [this](Result<Response> got) { OnEnd(std::move(got)); };
    call_ = is_stream() && !request_.is_watch ? client_.streams_.Send(std::move(http), on_end)
                                              : channel().Send(std::move(http), on_end);
  }

  void Refuse(std::string_view why) {
    Release();
    timer_ = client_.loop_.After(Duration::zero(), [this, why] {
      std::exchange(done_, nullptr)(Fail(ErrorCode::kUnavailable, "{}", why));
    });
  }

 private:
  bool is_stream() const { return static_cast<bool>(request_.on_data); }
  bool needs_leave() const { return request_.method != "GET" && !request_.is_for_lease; }

  Duration timeout() const {
    if (is_stream()) return Duration::zero();
    return request_.is_for_lease ? kLeaseRequestTimeout : kRequestTimeout;
  }

  net::Http2Client& channel() const {
    if (request_.is_watch) return client_.watches_;
    return request_.is_for_lease ? client_.lease_requests_ : client_.requests_;
  }

  void Release() {
    if (call_ && needs_leave()) std::erase(client_.writes_in_flight_, this);
    if (call_ && is_limited()) {
      --client_.requests_in_flight_;
      if (!client_.waiting_requests_.empty()) client_.DispatchSoon();
    }
    call_.reset();
  }

  void OnEnd(Result<Response> response) {
    Release();
    if (!response) {
      if (request_.is_watch) client_.watches_.RetireConnections();
      if (!is_stream()) client_.RetireConnections();
      response = Fail(ErrorCode::kUnavailable, "cannot reach the API server at {}: {}",
                      client_.access_.server, response.error().message);
    } else if (response->status == 401 && !std::exchange(reauthenticated_, true)) {
      if (identity_ == client_.identity_) client_.next_refresh_ = Time();
      client_.Enqueue(shared_from_this());
      return;
    } else if (response->status == 401 && !client_.refresh_problem_.empty()) {
      response = Fail(ErrorCode::kUnauthenticated, "{}", client_.refresh_problem_);
    } else if (IsDeniedByRole(*response) && !believes_denial_ && !request_.is_for_lease &&
               request_.path != kReadyPath) {
      return RepeatOnceReady();
    } else if (IsTransient(response) && response->retry_after > Duration::zero() &&
               !request_.is_for_lease && !request_.ignores_retry_after &&
               ++retries_ <= kMaxRetries) {
      timer_ = client_.loop_.After(std::min(response->retry_after, kMaxRetryAfter),
                                   [this] { client_.Enqueue(shared_from_this()); });
      return;
    }
    std::exchange(done_, nullptr)(std::move(response));
  }

  // An API server that is starting denies everything, until it has read its roles.
  void RepeatOnceReady() {
    ready_check_ =
        client_.Send({.path = std::string(kReadyPath)}, [this](const Result<Response>& ready) {
          believes_denial_ = (ready && (ready->ok() || ready->status == 404)) ||
                             ++ready_checks_ == kMostReadyChecks;
          timer_ = client_.loop_.After(believes_denial_ ? Duration::zero() : kReadyPause,
                                       [this] { client_.Enqueue(shared_from_this()); });
        });
  }

  Client& client_;
  Request request_;
  Callback<Response> done_;
  std::shared_ptr<const Identity> identity_;
  Call call_;
  Subscription timer_;
  int retries_ = 0;
  bool reauthenticated_ = false;
  Call ready_check_;
  int ready_checks_ = 0;
  bool believes_denial_ = false;
};

Result<std::unique_ptr<Client>> Client::Open(net::EventLoop& loop, Access access) {
  BERTH_ASSIGN(Identity identity, LoadIdentity(access));
  return std::make_unique<Client>(loop, std::move(access), std::move(identity));
}

Client::Client(net::EventLoop& loop, Access access, Identity identity)
    : loop_(loop),
      access_(std::move(access)),
      requests_(loop, net::HttpClient::Mode::kShared),
      watches_(loop, net::HttpClient::Mode::kOwnConnection),
      streams_(loop, net::HttpClient::Mode::kOwnConnection),
      lease_requests_(loop, net::HttpClient::Mode::kShared),
      identity_(std::make_shared<Identity>(std::move(identity))),
      next_refresh_(identity_->expiry) {}

Call Client::Send(Request request, Callback<Response> done) {
  auto exchange = std::make_shared<Exchange>(*this, std::move(request), std::move(done));
  Enqueue(exchange);
  return exchange;
}

void Client::RetireConnections() {
  requests_.RetireConnections();
  lease_requests_.RetireConnections();
  watches_.RetireConnections();
}

void Client::AbandonWrites() {
  while (!writes_in_flight_.empty()) writes_in_flight_.back()->Refuse(kWithoutLease);
}

void Client::Enqueue(const std::shared_ptr<Exchange>& exchange) {
  (exchange->is_limited() ? waiting_requests_ : waiting_without_limit_).push_back(exchange);
  DispatchSoon();
}

void Client::DispatchSoon() {
  if (!dispatch_) dispatch_ = loop_.After(Duration::zero(), [this] { Dispatch(); });
}

void Client::Dispatch() {
  dispatch_.reset();
  if (!refreshing_ && loop_.Now() >= next_refresh_) Refresh();
  if (refreshing_) return;
  const auto start_first = [](Queue& queue) {
    if (const auto exchange = queue.front().lock()) exchange->Start();
    queue.pop_front();
  };
  while (!waiting_without_limit_.empty()) start_first(waiting_without_limit_);
  while (!waiting_requests_.empty() && requests_in_flight_ < kMaxRequestsInFlight) {
    start_first(waiting_requests_);
  }
}

void Client::Refresh() {
  refreshing_ = true;
  worker_.Run([this, alive = std::weak_ptr(alive_)] {
    loop_.Post([this, alive, identity = LoadIdentity(access_)] {
      if (!alive.expired()) OnRefreshed(identity);
    });
  });
}

// After a failure the old credentials stay in use, since they may still be good.
void Client::OnRefreshed(Result<Identity> identity) {
  refreshing_ = false;
  next_refresh_ = loop_.Now() + kMinRefreshInterval;
  if (identity) {
    if (identity->route->key != identity_->route->key) RetireConnections();
    next_refresh_ = std::max(next_refresh_, identity->expiry);
    identity_ = std::make_shared<Identity>(*std::move(identity));
    refresh_problem_.clear();
  } else if (refresh_problem_ != identity.error().message) {
    refresh_problem_ = identity.error().message;
    LogWarning("cannot renew the Kubernetes credentials: {}", refresh_problem_);
  }
  Dispatch();
}

}  // namespace berth::kube
