#include "api/new_token.h"

#include <algorithm>

#include "base/secrets.h"
#include "base/text.h"
#include "control/roles.h"
#include "control/rules.h"
#include "schema/timestamps.h"

namespace berth::api {
namespace {

constexpr size_t kIdLength = 10;
constexpr size_t kLongestName = 253;
constexpr Duration kUsualLifetime = std::chrono::days(90);

Result<> CheckName(const std::string& name) {
  if (name.size() > kLongestName || Printable(name) != name || Trim(name) != name) {
    return Invalid("use at most {} printable characters, with no space at either end",
                   kLongestName);
  }
  return {};
}

// Unset if it never expires.
Result<std::optional<Duration>> ChooseLifetime(const std::string& asked,
                                               const v1::AccessConfig& config) {
  const Duration longest = config.has_max_token_lifetime()
                               ? ParseDuration(config.max_token_lifetime()).value()
                               : Duration::max();
  if (asked.empty()) {
    return config.has_token_lifetime() ? ParseDuration(config.token_lifetime()).value()
                                       : std::min(kUsualLifetime, longest);
  }
  const Result<Duration> lifetime = asked == "never" ? Duration::max() : ParseDuration(asked);
  if (!lifetime || *lifetime <= Duration::zero()) {
    return Invalid("\"{}\" is not a lifetime: write one like 12h or 30d, or never",
                   Printable(asked));
  }
  if (*lifetime > longest) {
    return Fail(ErrorCode::kRefused, "this server's tokens last at most {}: ask for less",
                FormatDuration(longest));
  }
  return asked == "never" ? std::nullopt : std::optional(*lifetime);
}

Result<> CheckQueueExists(const std::string& name, const control::Rules& rules) {
  if (rules.queues.contains(name)) return {};
  std::vector<std::string> names;
  names.reserve(rules.queues.size());
  for (const auto& [known, queue] : rules.queues) names.push_back(known);
  const std::optional<std::string> nearest = Nearest(name, names);
  return Refuse("queues", "there is no queue \"{}\": {}", Printable(name),
                nearest ? fmt::format("did you mean {}?", *nearest) : "`berth queues` lists them");
}

Result<> MakeJoinToken(const v1::CreateTokenRequest& request, const CheckPool& check_pool,
                       v1::Token& token) {
  if (!request.user().empty() || !request.role().empty() || !request.queues().empty()) {
    return Invalid("a join token acts as nobody: give no user, role or queues");
  }
  BERTH_TRY(check_pool(request.pool()));
  token.set_pool(request.pool());
  token.set_role(RoleName(control::Role::kAgent));
  token.set_max_uses(request.max_uses());
  return {};
}

}  // namespace

Result<v1::Token> NewToken(const control::Principal& caller, const v1::CreateTokenRequest& request,
                           const TokenTerms& terms) {
  v1::Token token;
  token.set_id(RandomText(kIdLength));
  token.set_name(request.name());
  token.set_creator(caller.name);
  token.set_user(request.user().empty() ? caller.name : request.user());
  token.set_role(request.role().empty() ? RoleName(control::Role::kUser) : request.role());
  *token.mutable_create_time() = schema::ToTimestamp(terms.now);
  BERTH_TRY(InField("name", CheckName(token.name())));
  BERTH_TRY(InField("user", CheckName(token.user())));
  BERTH_ASSIGN(const auto lifetime,
               InField("expires", ChooseLifetime(request.expires(), terms.config)));
  if (lifetime) *token.mutable_expire_time() = schema::ToTimestamp(terms.now + *lifetime);
  if (!request.pool().empty()) {
    BERTH_TRY(InField("pool", MakeJoinToken(request, terms.check_pool, token)));
    return token;
  }
  if (request.max_uses() != 0) {
    return InField<v1::Token>("maxUses", Invalid("only a join token counts its uses: give a pool"));
  }
  BERTH_TRY(InField("role", control::ParseRole(token.role())));
  for (const std::string& queue : request.queues()) {
    BERTH_TRY(CheckQueueExists(queue, terms.rules));
    if (std::ranges::count(token.queues(), queue) == 0) token.add_queues(queue);
  }
  return token;
}

}  // namespace berth::api
