#pragma once

#include <string>

#include "base/result.h"
#include "berth/internal/backend.pb.h"

namespace berth::backends::kubernetes {

// berth-shim as a ConfigMap carries it into pods.
class ShimCopy {
 public:
  static Result<ShimCopy> Load(const std::string& path);

  // Of the ConfigMap that a namespace's jobs share. It changes with the program.
  const std::string& shared_name() const { return shared_name_; }
  std::string SharedConfigMap() const;
  // One that goes with the Service `owner_name`, whose UID is `owner`.
  std::string OwnedConfigMap(const std::string& name, const std::string& owner_name,
                             const std::string& owner) const;

 private:
  std::string ConfigMap(const std::string& name, const std::string& more_metadata) const;

  std::string shared_name_;
  std::string base64_;
};

// Fails if the node is known to be of another architecture than the server's.
Result<> CheckShimRunsOn(const internal::Node& node);

}  // namespace berth::backends::kubernetes
