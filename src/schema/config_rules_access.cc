#include "schema/config_rules_access.h"

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "schema/config_rules.h"
#include "schema/field_checks.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

Result<> CheckGrantee(const std::string& name) {
  if (!name.empty() && Printable(name) == name && Trim(name) == name && !name.contains('*')) {
    return {};
  }
  return Invalid("\"{}\" is not a name: give one whole, with no * and no space at either end",
                 Printable(name));
}

Result<> CheckGrantedServiceAccount(const std::string& name) {
  const std::vector<std::string_view> parts = Split(name, '/');
  if (parts.size() == 2 && CheckDnsLabel(parts[0]) &&
      (parts[1] == "*" || CheckGrantee(std::string(parts[1])))) {
    return {};
  }
  return Invalid("\"{}\" is not a service account: write NAMESPACE/NAME or NAMESPACE/*",
                 Printable(name));
}

Result<> CheckRoleGrant(const v1::GrantConfig& grant, const std::vector<std::string>& queues) {
  if (grant.role().empty()) return Invalid("a grant needs a role: viewer, user or operator");
  BERTH_TRY(InField("role", CheckChoice(grant.role(), {"viewer", "user", "operator"})));
  if (grant.accounts().empty() && grant.groups().empty() && grant.service_accounts().empty() &&
      grant.kubernetes_groups().empty()) {
    return Invalid(
        "this is for nobody: give accounts, groups, serviceAccounts or kubernetesGroups");
  }
  BERTH_TRY(CheckEach("queues", grant.queues(), [&](const std::string& name) -> Result<> {
    if (std::ranges::count(queues, name) > 0) return {};
    return Invalid("there is no queue \"{}\": {}", Printable(name),
                   Suggest(name, queues, "add it to queues"));
  }));
  BERTH_TRY(CheckEach("accounts", grant.accounts(), [](const std::string& name) {
    return name == "*" ? Result<>() : CheckGrantee(name);
  }));
  BERTH_TRY(CheckEach("groups", grant.groups(), CheckGrantee));
  BERTH_TRY(CheckEach("serviceAccounts", grant.service_accounts(), CheckGrantedServiceAccount));
  return CheckEach("kubernetesGroups", grant.kubernetes_groups(), CheckGrantee);
}

}  // namespace

Result<> CheckAccess(const v1::Config& config) {
  const v1::AccessConfig& access = config.access();
  std::vector<std::string> queues = {std::string(kDefaultQueue)};
  for (const v1::QueueConfig& queue : config.queues()) queues.push_back(queue.name());
  for (int i = 0; i < access.grants_size(); ++i) {
    BERTH_TRY(InField(fmt::format("grants[{}]", i), CheckRoleGrant(access.grants(i), queues)));
  }
  if (access.has_audience()) BERTH_TRY(InField("audience", CheckGrantee(access.audience())));
  Duration longest = Duration::max();
  if (access.has_max_token_lifetime()) {
    BERTH_ASSIGN(longest, InField("maxTokenLifetime", ParsePeriod(access.max_token_lifetime())));
  }
  if (!access.has_token_lifetime()) return {};
  BERTH_ASSIGN(const Duration usual,
               InField("tokenLifetime", ParsePeriod(access.token_lifetime())));
  if (usual <= longest) return {};
  return InField<void>("tokenLifetime",
                       Invalid("{} is above the maxTokenLifetime of {}: lower it",
                               access.token_lifetime(), access.max_token_lifetime()));
}

}  // namespace berth::schema
