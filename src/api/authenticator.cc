#include "api/authenticator.h"

#include <utility>

#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::api {
namespace {

using control::Principal;
using control::Role;
using FoundAccount = Result<std::optional<Account>>;

// Empty if there is none.
std::string BearerSecret(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (ToLower(authorization.substr(0, kScheme.size())) != kScheme) return "";
  return std::string(Trim(authorization.substr(kScheme.size())));
}

std::unexpected<Error> NoGrantFor(const std::string& name) {
  return Fail(ErrorCode::kDenied,
              "{} has no role on this server: ask an operator for one in access.grants", name);
}

}  // namespace

Principal Stranger(const Credentials& credentials) {
  if (!credentials.peer_uid) return {.via = "token", .address = credentials.peer_address};
  return {.via = "socket", .address = fmt::format("uid {}", *credentials.peer_uid)};
}

Authenticator::Authenticator(Loop& loop, Tokens& tokens, const control::Rules& rules,
                             const SocketAccess& access, RecogniseAgent recognise,
                             ReviewToken review)
    : loop_(loop),
      tokens_(tokens),
      access_(access),
      recognise_(std::move(recognise)),
      rights_(rules),
      reviews_(loop, std::move(review)),
      accounts_(loop) {}

void Authenticator::Configure(const v1::AccessConfig& config) {
  rights_.Configure(config);
  reviews_.Configure(config);
  when_configured_.Notify();
}

bool Authenticator::IsStranger(const Credentials& credentials) const {
  if (credentials.peer_uid) return !IsOperator(*credentials.peer_uid) && !access_.admits_others;
  const std::string secret = BearerSecret(credentials.authorization);
  if (IsClusterToken(secret)) return !rights_.names_cluster_users() || reviews_.IsKnownBad(secret);
  if (const auto agent = recognise_(secret)) return !agent->has_value();
  return !tokens_.Find(secret);
}

void Authenticator::Identify(const Credentials& credentials, Callback<Principal> done) {
  Principal caller = Stranger(credentials);
  if (credentials.peer_uid) {
    return IdentifyPeer(*credentials.peer_uid, std::move(caller), std::move(done));
  }
  const std::string secret = BearerSecret(credentials.authorization);
  if (secret.empty()) {
    return done(Fail(ErrorCode::kUnauthenticated,
                     "this server needs a token, which `berth token create` makes on its machine: "
                     "set BERTH_TOKEN, or send \"Authorization: Bearer TOKEN\""));
  }
  if (IsClusterToken(secret))
    return IdentifyClusterUser(secret, std::move(caller), std::move(done));
  IdentifyBearer(secret, std::move(caller), std::move(done));
}

Subscription Authenticator::WhenWithdrawn(const Credentials& credentials, Task task) {
  const auto all = std::make_shared<std::vector<Subscription>>();
  all->push_back(when_configured_.Add(task));
  const std::string secret = BearerSecret(credentials.authorization);
  if (credentials.peer_uid) {
    // They may have left a group.
    if (!IsOperator(*credentials.peer_uid)) all->push_back(loop_.After(Accounts::kMemory, task));
  } else if (IsClusterToken(secret)) {
    all->push_back(loop_.After(Reviews::kTrusted, task));
  } else if (const Result<const v1::Token*> token = tokens_.Find(secret)) {
    all->push_back(tokens_.WhenRevoked(secret, task));
    if ((*token)->has_expire_time()) {
      all->push_back(
          loop_.After(schema::FromTimestamp((*token)->expire_time()) - loop_.Now(), task));
    }
  }
  return all;
}

void Authenticator::IdentifyPeer(uint32_t uid, Principal caller, Done done) {
  if (!IsOperator(uid) && !access_.admits_others) {
    return done(Fail(ErrorCode::kDenied,
                     "this server belongs to uid {}, and admits others only with --shared",
                     access_.server_uid));
  }
  accounts_.Find(uid, [this, uid, caller = std::move(caller),
                       done = std::move(done)](const FoundAccount& found) mutable {
    if (!found) return done(std::unexpected(found.error()));
    const Account account = found->value_or(Account{std::to_string(uid), uid});
    caller.name = EscapeRawBytes(account.name);
    caller.uid = uid;
    if (IsOperator(uid)) {
      caller.role = Role::kOperator;
    } else if (!rights_.Give(account, caller)) {
      return done(NoGrantFor(caller.name));
    }
    done(std::move(caller));
  });
}

void Authenticator::IdentifyBearer(const std::string& secret, Principal caller, Done done) {
  if (const auto agent = recognise_(secret)) {
    if (!agent->has_value()) return done(std::unexpected(agent->error()));
    return done(Principal{.name = "an agent",
                          .role = Role::kAgent,
                          .token = agent->value(),
                          .via = "agent",
                          .address = caller.address});
  }
  const Result<const v1::Token*> found = tokens_.Find(secret);
  if (!found) return done(std::unexpected(found.error()));
  const v1::Token& token = **found;
  caller.via = "token " + token.id();
  if (token.has_expire_time()) caller.expiry = schema::FromTimestamp(token.expire_time());
  if (!token.pool().empty()) {
    caller.name = "a join token";
    caller.role = Role::kAgent;
    caller.token = token.id();
    return done(std::move(caller));
  }
  caller.name = token.user();
  accounts_.Find(token.user(), [this, secret, caller = std::move(caller),
                                done = std::move(done)](const FoundAccount& account) mutable {
    if (!account) return done(std::unexpected(account.error()));
    // It may have been revoked during the lookup.
    const Result<const v1::Token*> current = tokens_.Find(secret);
    if (!current) return done(std::unexpected(current.error()));
    rights_.Give(**current, caller);
    if (*account) caller.uid = (*account)->uid;
    done(std::move(caller));
  });
}

void Authenticator::IdentifyClusterUser(const std::string& secret, Principal caller, Done done) {
  if (!rights_.names_cluster_users()) {
    return done(Fail(ErrorCode::kUnauthenticated,
                     "this server takes no Kubernetes tokens: ask an operator for a token of "
                     "Berth's, or for a role in access.grants"));
  }
  const std::string address = caller.address;
  reviews_.Find(secret, address,
                [this, caller = std::move(caller),
                 done = std::move(done)](const Result<ClusterUser>& user) mutable {
                  if (!user) return done(std::unexpected(user.error()));
                  // The cluster's "ada" need not be this machine's.
                  caller.name = Printable(user->name.starts_with(kServiceAccountPrefix)
                                              ? user->name
                                              : "kubernetes:" + user->name);
                  caller.via = "kubernetes";
                  if (!rights_.Give(*user, caller)) return done(NoGrantFor(caller.name));
                  done(std::move(caller));
                });
}

}  // namespace berth::api
