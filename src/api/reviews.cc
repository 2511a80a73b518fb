#include "api/reviews.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/secrets.h"

namespace berth::api {
namespace {

constexpr size_t kLongestClusterToken = 8192;
constexpr Duration kRejectionKept = std::chrono::seconds(5);
// For this long a token that was good is reviewed again whatever others send.
constexpr Duration kGoodTokenKnown = std::chrono::hours(1);

}  // namespace

bool IsClusterToken(std::string_view secret) {
  const auto belongs = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return secret.size() <= kLongestClusterToken && std::ranges::count(secret, '.') == 2 &&
         std::ranges::all_of(secret, belongs);
}

void Reviews::Configure(const v1::AccessConfig& config) {
  audience_ = config.has_audience() ? config.audience() : "berth";
}

bool Reviews::IsKnownBad(const std::string& token) const {
  const auto known = answers_.find(KeyOf(token));
  return known != answers_.end() && !known->second.user && IsFresh(known->second);
}

void Reviews::Find(const std::string& token, const std::string& address,
                   Callback<ClusterUser> done) {
  const std::string key = KeyOf(token);
  const auto known = answers_.find(key);
  if (known != answers_.end() && IsFresh(known->second)) return done(known->second.user);
  if (const auto asked = questions_.find(key); asked != questions_.end()) {
    return asked->second.askers.push_back(std::move(done));
  }
  const bool is_charged = known == answers_.end() || !known->second.user;
  if (is_charged && !Charge(address)) {
    return done(std::unexpected(
        Error{.code = ErrorCode::kExhausted,
              .message = "too many unknown Kubernetes tokens came at once: try again shortly",
              .retry_after_seconds = 1}));
  }
  Question& question = questions_[key];
  question.askers.push_back(std::move(done));
  question.call =
      review_(token, audience_, [this, key, address, is_charged](const Result<ClusterUser>& user) {
        if (user && is_charged) {
          of_each_address_.GiveBack(address);
          of_all_.GiveBack("");
        }
        if (user || user.error().code == ErrorCode::kUnauthenticated) Remember(key, user);
        const auto answered = questions_.extract(key);
        for (const Callback<ClusterUser>& asker : answered.mapped().askers) asker(user);
      });
}

std::string Reviews::KeyOf(const std::string& token) const { return Sha256(token) + audience_; }

bool Reviews::IsFresh(const Answer& answer) const {
  const Duration age = loop_.Now() - answer.time;
  return age >= Duration::zero() && age < (answer.user ? kTrusted : kRejectionKept);
}

bool Reviews::Charge(const std::string& address) {
  return of_each_address_.Take(address, loop_.Now()) && of_all_.Take("", loop_.Now());
}

void Reviews::Remember(const std::string& key, const Result<ClusterUser>& user) {
  if (answers_.size() >= sweep_at_) {
    std::erase_if(answers_, [this](const auto& each) {
      const Answer& answer = each.second;
      return answer.user ? loop_.Now() - answer.time > kGoodTokenKnown : !IsFresh(answer);
    });
    sweep_at_ = 2 * answers_.size() + 1024;
  }
  answers_.insert_or_assign(key, Answer{user, loop_.Now()});
}

}  // namespace berth::api
