#include "schema/config_rules_access.h"

#include <algorithm>

#include "base/text.h"
#include "base/time.h"
#include "schema/config_rules.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

template <typename Check>
Result<> CheckEachGranted(std::string_view field,
                          const google::protobuf::RepeatedPtrField<std::string>& names,
                          const Check& check) {
  for (int i = 0; i < names.size(); ++i) {
    BERTH_TRY(InField(fmt::format("{}[{}]", field, i), check(names[i])));
  }
  return {};
}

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
  BERTH_TRY(CheckEachGranted("queues", grant.queues(), [&](const std::string& name) -> Result<> {
    if (std::ranges::count(queues, name) > 0) return {};
    const std::optional<std::string> nearest = Nearest(name, queues);
    return Invalid("there is no queue \"{}\": {}", Printable(name),
                   nearest ? fmt::format("did you mean {}?", *nearest) : "add it to queues");
  }));
  BERTH_TRY(CheckEachGranted("accounts", grant.accounts(), [](const std::string& name) {
    return name == "*" ? Result<>() : CheckGrantee(name);
  }));
  BERTH_TRY(CheckEachGranted("groups", grant.groups(), CheckGrantee));
  BERTH_TRY(
      CheckEachGranted("serviceAccounts", grant.service_accounts(), CheckGrantedServiceAccount));
  return CheckEachGranted("kubernetesGroups", grant.kubernetes_groups(), CheckGrantee);
}

Result<Duration> ParseTokenLifetime(const std::string& text) {
  BERTH_ASSIGN(const Duration lifetime, ParseDuration(text));
  if (lifetime <= Duration::zero()) return Invalid("this must be above 0");
  return lifetime;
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
    BERTH_ASSIGN(longest,
                 InField("maxTokenLifetime", ParseTokenLifetime(access.max_token_lifetime())));
  }
  if (!access.has_token_lifetime()) return {};
  BERTH_ASSIGN(const Duration usual,
               InField("tokenLifetime", ParseTokenLifetime(access.token_lifetime())));
  if (usual <= longest) return {};
  return InField<void>("tokenLifetime",
                       Invalid("{} is above the maxTokenLifetime of {}: lower it",
                               access.token_lifetime(), access.max_token_lifetime()));
}

}  // namespace berth::schema
