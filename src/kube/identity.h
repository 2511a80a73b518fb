#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/time.h"
#include "kube/access.h"
#include "net/http_client.h"

namespace berth::kube {

// What every request carries, for as long as the credentials behind it stay the same.
struct Identity {
  std::string base_url;
  std::vector<std::string> headers;
  std::shared_ptr<const net::HttpRoute> route;
  // When to load it again.
  Time expiry;
};

// Reads the files that `access` names and runs its plugin. This blocks.
Result<Identity> LoadIdentity(const Access& access);

}  // namespace berth::kube
