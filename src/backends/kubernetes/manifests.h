#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/environment.h"
#include "backends/kubernetes/names.h"

namespace berth::backends::kubernetes {

// A lone replica has no peers to wait for, and finds its own name in /etc/hosts.
inline bool NeedsGate(const internal::Start& start) { return start.replicas_size() > 1; }

// A start that was withdrawn has the same site, and its Secret may not have been collected yet.
std::string GangSecretName(const Site& site, const internal::Start& start);

// Writes an attempt's objects, as JSON. `owner` is the UID of its Service.
class Manifests {
 public:
  // Both must outlive this.
  Manifests(const Site& site, const internal::Start& start);

  std::string Service() const;
  std::string Pod(int replica, const std::string& owner) const;
  // Holds the gang's host names. Its containers cannot start without it.
  std::string ConfigMap(const std::string& owner) const;
  // Holds the card of each role with `mpi`, under its name.
  std::string GangSecret(const std::string& owner) const;

 private:
  const Site& site_;
  const internal::Start& start_;
  std::vector<Rendezvous> rendezvous_;
  // The variables that come from the ConfigMap, which keeps a large gang's pods small.
  std::map<std::string, std::string> shared_;
};

}  // namespace berth::backends::kubernetes
