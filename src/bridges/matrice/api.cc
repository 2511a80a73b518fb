#include "bridges/matrice/api.h"

#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "net/base64.h"

namespace berth::bridges::matrice {
namespace {

constexpr Duration kAssumedLife = std::chrono::hours(23);
constexpr Duration kLifeIfClocksDiffer = std::chrono::seconds(20);
// Past this, a count of seconds since 1970 is one of milliseconds.
constexpr double kLatestSeconds = 1e11;

pull::Call AgentCall(std::string method, std::string path, std::string body = "",
                     std::string_view type = "application/json") {
  return {std::move(method),
          std::move(path),
          std::move(body),
          {fmt::format("Content-Type: {}", type), "sdk_version: 0.0.0"}};
}

}  // namespace

std::string Api::Complaint(kube::Json root) const {
  return pull::FirstOf({root["message"].string(), root["success"] ? "no reason is given" : ""});
}

Time Api::ExpiryIn(kube::Json data) const {
  std::optional<Time> expiry = data["expiresAt"].time();
  const double number = ParseNumber<double>(data["expiresAt"].literal()).value_or(0);
  if (number > 0 && number < kLatestSeconds * 1000) {
    expiry = Time(FromSeconds(number < kLatestSeconds ? number : number / 1000));
  }
  if (!expiry) return Now() + kAssumedLife;
  return *expiry > Now() ? *expiry : Now() + kLifeIfClocksDiffer;
}

void Api::LogIn(bool afresh, const Callback<Token>& done) {
  if (!afresh && refresh_token_ && Now() < refresh_token_->renewal) {
    return Refresh([this, done](const Result<Token>& token) {
      if (token || token.error().code == ErrorCode::kUnavailable) return done(token);
      LogIn(true, done);
    });
  }
  const std::string keys =
      fmt::format(R"({{"accessKey":{},"secretKey":{}}})", kube::Quote(endpoint().access_key),
                  kube::Quote(endpoint().secret_key));
  Exchange(AgentCall("GET", "/v1/accounting/validate_access_key", keys, "text/plain"), "",
           Then(done, [this, done](const pull::Reply& reply) {
             Result<Token> token = MakeToken(reply.data()["refreshToken"], ExpiryIn(reply.data()));
             if (!token) return done(std::move(token));
             refresh_token_ = *token;
             Refresh(done);
           }));
}

void Api::Refresh(const Callback<Token>& done) {
  Conceal(refresh_token_->text);
  Exchange(AgentCall("POST", "/v1/accounting/refresh"), "Bearer " + refresh_token_->text,
           Then(done, [this, done](const pull::Reply& reply) {
             done(MakeToken(reply.data()["token"], ExpiryIn(reply.data())));
           }));
}

void Api::Poll(const std::string& cluster, const Callback<pull::Reply>& done) {
  Send(AgentCall("GET", "/v1/actions/assign_jobs_kubernetes/" + net::UrlEscape(cluster)), done);
}

void Api::Report(const std::string& body, const Callback<>& done) {
  Send(AgentCall("PUT", "/v1/actions", body), Then(done, [done] { done({}); }));
}

void Api::ReadRegistryLogin(const Callback<std::string>& done) {
  const auto convert = [this, done](const pull::Reply& reply) {
    const std::string user = reply.data()["username"].string();
    const std::string password = reply.data()["password"].string();
    if (user.empty() || password.empty()) {
      return done(Fail(ErrorCode::kUnavailable, "the reply has no username or no password"));
    }
    Conceal(password);
    done(fmt::format(
        R"({{"auths":{{"https://index.docker.io/v1/":{{"username":{},"password":{},"auth":"{}"}}}}}})",
        kube::Quote(user), kube::Quote(password), net::EncodeBase64(user + ":" + password)));
  };
  Send(AgentCall("GET", "/v1/compute/get_docker_hub_credentials"), Then(done, convert));
}

}  // namespace berth::bridges::matrice
