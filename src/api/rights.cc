#include "api/rights.h"

#include <algorithm>

#include "base/text.h"
#include "control/roles.h"
#include "control/rules.h"
#include "schema/config_rules_access.h"

namespace berth::api {
namespace {

using GrantedNames = google::protobuf::RepeatedPtrField<std::string>;

bool IsGranted(const GrantedNames& granted, const std::string& name) {
  return std::ranges::count(granted, name) > 0;
}

bool IsAnyGranted(const GrantedNames& granted, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const auto& name) { return IsGranted(granted, name); });
}

bool IsGrantedServiceAccount(const GrantedNames& granted, const std::string& user) {
  const std::vector<std::string_view> parts = Split(user, ':');
  return parts.size() == 4 && user.starts_with(kServiceAccountPrefix) &&
         IsAnyGranted(granted,
                      {fmt::format("{}/{}", parts[2], parts[3]), fmt::format("{}/*", parts[2])});
}

}  // namespace

void Rights::Configure(const v1::AccessConfig& config) {
  grants_.assign(config.grants().begin(), config.grants().end());
  names_accounts_ = std::ranges::any_of(grants_, NamesAccounts);
  names_cluster_users_ = std::ranges::any_of(grants_, schema::NamesClusterUsers);
  by_token_.clear();
  by_grants_.clear();
}

void Rights::Give(const v1::Token& token, control::Principal& principal) {
  const auto [known, fresh] = by_token_.try_emplace(token.id());
  if (fresh) {
    v1::GrantConfig grant;
    grant.set_role(token.role());
    *grant.mutable_queues() = token.queues();
    known->second = Combine({grant});
  }
  principal.role = known->second.role;
  principal.scope = known->second.scope;
}

bool Rights::Give(const Account& account, control::Principal& principal) {
  if (!names_accounts_) {
    principal.role = control::Role::kUser;
    return true;
  }
  return GiveGrants(
      [&account](const v1::GrantConfig& grant) {
        return IsAnyGranted(grant.accounts(), {account.name, "*"}) ||
               IsAnyGranted(grant.groups(), account.groups);
      },
      principal);
}

bool Rights::Give(const ClusterUser& user, control::Principal& principal) {
  return GiveGrants(
      [&user](const v1::GrantConfig& grant) {
        return IsGrantedServiceAccount(grant.service_accounts(), user.name) ||
               IsAnyGranted(grant.kubernetes_groups(), user.groups);
      },
      principal);
}

bool Rights::GiveGrants(const std::function<bool(const v1::GrantConfig&)>& applies,
                        control::Principal& principal) {
  std::vector<size_t> places;
  for (size_t i = 0; i < grants_.size(); ++i) {
    if (applies(grants_[i])) places.push_back(i);
  }
  if (places.empty()) return false;
  const auto [known, fresh] = by_grants_.try_emplace(places);
  if (fresh) {
    std::vector<v1::GrantConfig> grants(places.size());
    std::ranges::transform(places, grants.begin(), [this](size_t i) { return grants_[i]; });
    known->second = Combine(grants);
  }
  principal.role = known->second.role;
  principal.scope = known->second.scope;
  return true;
}

Rights::Held Rights::Combine(const std::vector<v1::GrantConfig>& grants) const {
  Held held;
  control::Scope scope;
  for (const v1::GrantConfig& grant : grants) {
    const control::Role role = control::ParseRole(grant.role()).value();
    held.role = std::max(held.role, role);
    if (grant.queues().empty()) scope.server = std::max(scope.server.value_or(role), role);
    for (const std::string& top : grant.queues()) {
      for (const std::string& queue : rules_.Subtree(top)) {
        control::Role& there = scope.queues.try_emplace(queue, role).first->second;
        there = std::max(there, role);
      }
    }
  }
  if (scope.server != held.role) held.scope = std::make_shared<control::Scope>(std::move(scope));
  return held;
}

}  // namespace berth::api
