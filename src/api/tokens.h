#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "api/watchers.h"
#include "base/loop.h"
#include "berth/v1/api.pb.h"
#include "control/journal.h"
#include "control/principal.h"

namespace berth::control {
struct Rules;
}

namespace berth::api {

// Fails unless agents may join the pool.
using CheckPool = std::function<Result<>(const std::string& pool)>;

// The bearer tokens, kept among the journal's settings with only the hash of each secret.
class Tokens {
 public:
  // For so long a token that has expired is still listed, and its bearer told why it fails.
  static constexpr Duration kExpiredKept = std::chrono::days(30);

  Tokens(Loop& loop, control::Journal& journal, const control::Rules& rules, CheckPool check_pool)
      : loop_(loop), journal_(journal), rules_(rules), check_pool_(std::move(check_pool)) {}

  // Takes up the tokens that were stored before a restart.
  Result<> Restore(const std::map<std::string, std::string>& settings);
  // It bears only on tokens that are made from now on.
  void Configure(const v1::AccessConfig& config) { config_ = config; }

  // The methods of the API. A change is answered once it is durable.
  void Create(const control::Principal& caller, const v1::CreateTokenRequest& request,
              const Callback<v1::CreateTokenResponse>& done);
  void List(const control::Principal& caller, const v1::ListTokensRequest& request,
            const Callback<v1::ListTokensResponse>& done);
  void Revoke(const control::Principal& caller, const v1::RevokeTokenRequest& request,
              const Callback<v1::Token>& done);

  // Fails unless a token has this secret, and has not expired.
  Result<const v1::Token*> Find(std::string_view secret) const;
  // Fails unless a join token has this id, and has not expired.
  Result<std::string> PoolOf(const std::string& id) const;
  // Counts one use of the caller's join token, in the commit that enrols the agent.
  Result<> Spend(const control::Principal& caller, const std::string& agent);
  // `secret` is that of a token.
  [[nodiscard]] Subscription WhenRevoked(std::string_view secret, Task task);

 private:
  struct Entry {
    v1::Token token;
    Watchers when_revoked;
  };

  Result<> CheckCurrent(const v1::Token& token) const;
  void Save(const v1::Token& token, const std::string& hash);
  void ForgetLongExpired();

  Loop& loop_;
  control::Journal& journal_;
  const control::Rules& rules_;
  CheckPool check_pool_;
  v1::AccessConfig config_;
  std::map<std::string, Entry> by_hash_;
  // By id: revoked, but a crash would still bring them back.
  std::map<std::string, v1::Token> revoking_;
};

}  // namespace berth::api
