#include "agent/membership.h"

#include "base/secrets.h"

namespace berth::agent {
namespace {

constexpr const char* kNotJoined =
    "this agent has not joined yet: set BERTH_TOKEN to a join token, which `berth token create "
    "--pool POOL` makes on the server";

}  // namespace

Result<std::vector<Membership::Way>> Membership::Ways() {
  std::vector<Way> ways;
  if (has_joined()) ways.push_back({identity_.credential()});
  // With the token that it already had, an agent that was removed would come straight back.
  if (!token_.empty() && (!has_joined() || Sha256(token_) != identity_.token_hash())) {
    remote::wire::Identity next = identity_;
    if (next.offer().empty()) next.set_offer(RandomText(remote::kSecretLength));
    BERTH_TRY(Keep(next));
    ways.push_back({token_, identity_.offer()});
  }
  if (!identity_.offer().empty()) ways.push_back({remote::Credential("", identity_.offer())});
  if (ways.empty()) return Invalid("{}", kNotJoined);
  return ways;
}

Error Membership::Explain(Error refusal) const {
  if (refusal.code != ErrorCode::kUnauthenticated) return refusal;
  if (has_joined()) {
    refusal.message += ": to join it, which stops the jobs here, restart with a new BERTH_TOKEN";
  } else if (token_.empty()) {
    // All that was tried is the offer of a join that had failed.
    refusal.message = kNotJoined;
  }
  return refusal;
}

Result<> Membership::OnWelcome(const Way& way, const remote::wire::Welcome& welcome) {
  remote::wire::Identity next = identity_;
  if (way.bearer != identity_.credential()) {
    next.set_credential(remote::Credential(welcome.install_id(), identity_.offer()));
  }
  next.clear_offer();
  next.set_name(welcome.name());
  if (!token_.empty()) next.set_token_hash(Sha256(token_));
  return Keep(next);
}

Result<> Membership::Keep(const remote::wire::Identity& identity) {
  if (identity.SerializeAsString() == identity_.SerializeAsString()) return {};
  BERTH_TRY(save_(identity));
  identity_ = identity;
  return {};
}

}  // namespace berth::agent
