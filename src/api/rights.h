#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/accounts.h"
#include "berth/v1/api.pb.h"
#include "control/principal.h"

namespace berth::control {
struct Rules;
}

namespace berth::api {

inline constexpr std::string_view kServiceAccountPrefix = "system:serviceaccount:";

inline bool NamesAccounts(const v1::GrantConfig& grant) {
  return !grant.accounts().empty() || !grant.groups().empty();
}

// Whom a cluster takes a token's bearer for.
struct ClusterUser {
  std::string name;
  std::vector<std::string> groups;
};

// Works out a caller's roles, from their token or from the config's grants.
class Rights {
 public:
  explicit Rights(const control::Rules& rules) : rules_(rules) {}

  // After each change of the rules. `config` has passed schema::CheckConfig.
  void Configure(const v1::AccessConfig& config);

  bool names_cluster_users() const { return names_cluster_users_; }

  // Each sets the principal's role and scope. False if they have no role at all. While no grant
  // names an account or a group, every account is a user of the whole server.
  void Give(const v1::Token& token, control::Principal& principal);
  bool Give(const Account& account, control::Principal& principal);
  bool Give(const ClusterUser& user, control::Principal& principal);

 private:
  struct Held {
    control::Role role = control::Role::kViewer;
    std::shared_ptr<const control::Scope> scope;
  };

  bool GiveGrants(const std::function<bool(const v1::GrantConfig&)>& applies,
                  control::Principal& principal);
  Held Combine(const std::vector<v1::GrantConfig>& grants) const;

  const control::Rules& rules_;
  std::vector<v1::GrantConfig> grants_;
  bool names_accounts_ = false;
  bool names_cluster_users_ = false;
  // A queue may have thousands below it, so they are not listed anew for each request.
  std::map<std::string, Held> by_token_;
  std::map<std::vector<size_t>, Held> by_grants_;
};

}  // namespace berth::api
