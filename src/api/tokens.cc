#include "api/tokens.h"

#include <algorithm>
#include <utility>

#include "api/new_token.h"
#include "base/log.h"
#include "base/secrets.h"
#include "base/text.h"
#include "berth/internal/records.pb.h"
#include "control/audit.h"
#include "control/roles.h"
#include "schema/timestamps.h"

namespace berth::api {
namespace {

// A token's setting is this and its id.
constexpr std::string_view kSettingPrefix = "token/";
constexpr size_t kSecretLength = 52;

std::string SettingOf(const v1::Token& token) { return std::string(kSettingPrefix) + token.id(); }

Time ExpiryOf(const v1::Token& token) {
  return token.has_expire_time() ? schema::FromTimestamp(token.expire_time()) : Time::max();
}

// "token ky4tetwsj0 for ada as user in vision".
std::string DescribeToken(const v1::Token& token) {
  if (!token.pool().empty()) return fmt::format("token {} for pool {}", token.id(), token.pool());
  const std::vector<std::string> queues(token.queues().begin(), token.queues().end());
  return fmt::format("token {} for {} as {}{}", token.id(), token.user(), token.role(),
                     queues.empty() ? "" : " in " + Enumerate(queues));
}

template <typename ByHash>
auto FindById(ByHash& by_hash, const std::string& id) {
  return std::ranges::find_if(by_hash,
                              [&id](const auto& item) { return item.second.token.id() == id; });
}

}  // namespace

Result<> Tokens::Restore(const std::map<std::string, std::string>& settings) {
  for (const auto& [key, value] : settings) {
    if (!key.starts_with(kSettingPrefix)) continue;
    internal::TokenRecord record;
    if (!record.ParseFromString(value) ||
        (record.token().pool().empty() && !control::ParseRole(record.token().role()))) {
      return Fail(ErrorCode::kInternal, "the database's record {} is damaged", key);
    }
    by_hash_[record.hash()].token = record.token();
  }
  return {};
}

void Tokens::Create(const control::Principal& caller, const v1::CreateTokenRequest& request,
                    const Callback<v1::CreateTokenResponse>& done) {
  const Time now = loop_.Now();
  const Result<v1::Token> token = NewToken(caller, request, {rules_, config_, check_pool_, now});
  if (!token) return done(std::unexpected(token.error()));
  ForgetLongExpired();
  v1::CreateTokenResponse response;
  *response.mutable_token() = *token;
  response.set_secret("berth_" + RandomText(kSecretLength));
  const std::string hash = Sha256(response.secret());
  Save(*token, hash);
  const std::string what =
      fmt::format("{}, {}", DescribeToken(*token),
                  token->has_expire_time() ? "lasting " + FormatDuration(ExpiryOf(*token) - now)
                                           : "never expiring");
  LogInfo("{} created {}", caller.name, what);
  control::Audit(journal_, caller, {"CreateToken", what}, now);
  journal_.WhenDurable([this, hash, response, done] {
    by_hash_[hash].token = response.token();
    done(response);
  });
}

void Tokens::List(const control::Principal&, const v1::ListTokensRequest&,
                  const Callback<v1::ListTokensResponse>& done) {
  ForgetLongExpired();
  v1::ListTokensResponse response;
  for (const auto& [hash, entry] : by_hash_) *response.add_tokens() = entry.token;
  // A token that is missing from the list must stay revoked after a crash.
  for (const auto& [id, token] : revoking_) *response.add_tokens() = token;
  std::ranges::sort(*response.mutable_tokens(), {}, [](const v1::Token& token) {
    return schema::FromTimestamp(token.create_time());
  });
  done(std::move(response));
}

void Tokens::Revoke(const control::Principal& caller, const v1::RevokeTokenRequest& request,
                    const Callback<v1::Token>& done) {
  const auto found = FindById(by_hash_, request.id());
  if (found == by_hash_.end()) {
    return done(Fail(ErrorCode::kNotFound, "no token has that id: `berth token ls` lists them"));
  }
  // It stops working at once, also while the store refuses writes.
  Entry entry = std::move(by_hash_.extract(found).mapped());
  LogInfo("{} revoked {}", caller.name, DescribeToken(entry.token));
  control::Audit(journal_, caller, {"RevokeToken", DescribeToken(entry.token)}, loop_.Now());
  journal_.Changes().settings[SettingOf(entry.token)] = std::nullopt;
  entry.when_revoked.Notify();
  revoking_[entry.token.id()] = entry.token;
  journal_.WhenDurable([this, token = entry.token, done] {
    revoking_.erase(token.id());
    done(token);
  });
}

Result<const v1::Token*> Tokens::Find(std::string_view secret) const {
  const auto found = by_hash_.find(Sha256(secret));
  if (found == by_hash_.end()) {
    return Fail(ErrorCode::kUnauthenticated,
                "the token is unknown or revoked: ask an operator for a new one");
  }
  BERTH_TRY(CheckCurrent(found->second.token));
  return &found->second.token;
}

Result<std::string> Tokens::PoolOf(const std::string& id) const {
  const auto found = FindById(by_hash_, id);
  if (found == by_hash_.end() || found->second.token.pool().empty()) {
    return Fail(ErrorCode::kUnauthenticated, "the token was revoked");
  }
  BERTH_TRY(CheckCurrent(found->second.token));
  return found->second.token.pool();
}

Result<> Tokens::Spend(const control::Principal& caller, const std::string& agent) {
  BERTH_ASSIGN(const std::string pool, PoolOf(caller.token));
  auto& [hash, entry] = *FindById(by_hash_, caller.token);
  v1::Token& token = entry.token;
  if (token.max_uses() != 0 && token.uses() >= token.max_uses()) {
    return Fail(ErrorCode::kUnauthenticated,
                "join token {} was for {}, and is used up: ask an operator for a new one",
                token.id(), Count(token.max_uses(), "agent"));
  }
  token.set_uses(token.uses() + 1);
  Save(token, hash);
  control::Audit(journal_, caller, {"Join", fmt::format("agent {} in pool {}", agent, pool)},
                 loop_.Now());
  return {};
}

Subscription Tokens::WhenRevoked(std::string_view secret, Task task) {
  return by_hash_.at(Sha256(secret)).when_revoked.Add(std::move(task));
}

Result<> Tokens::CheckCurrent(const v1::Token& token) const {
  if (loop_.Now() < ExpiryOf(token)) return {};
  const auto since = std::chrono::floor<std::chrono::seconds>(loop_.Now() - ExpiryOf(token));
  return Fail(ErrorCode::kUnauthenticated, "{} expired {}: ask an operator for a new one",
              DescribeToken(token),
              since.count() == 0 ? "just now" : FormatDuration(since) + " ago");
}

void Tokens::Save(const v1::Token& token, const std::string& hash) {
  internal::TokenRecord record;
  *record.mutable_token() = token;
  record.set_hash(hash);
  journal_.Changes().settings[SettingOf(token)] = record.SerializeAsString();
}

void Tokens::ForgetLongExpired() {
  std::erase_if(by_hash_, [this](const auto& item) {
    const v1::Token& token = item.second.token;
    if (ExpiryOf(token) > loop_.Now() - kExpiredKept) return false;
    journal_.Changes().settings[SettingOf(token)] = std::nullopt;
    return true;
  });
}

}  // namespace berth::api
