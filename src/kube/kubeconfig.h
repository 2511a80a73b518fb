#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "kube/access.h"

namespace berth::kube {

// Reads kubeconfig files, in YAML or JSON. The first to define a name wins that whole entry. An
// empty `context` means the current one. Errors name the file and the line.
Result<Access> ReadKubeconfig(const std::vector<std::string>& paths, const std::string& context);

}  // namespace berth::kube
