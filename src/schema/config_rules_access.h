#pragma once

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

// Such a grant needs the cluster to review tokens.
inline bool NamesClusterUsers(const v1::GrantConfig& grant) {
  return !grant.service_accounts().empty() || !grant.kubernetes_groups().empty();
}

// The part of CheckConfig for `access`. The error names a field within it.
Result<> CheckAccess(const v1::Config& config);

}  // namespace berth::schema
