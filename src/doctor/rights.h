#pragma once

// What Berth must be allowed on a cluster. The chart grants the same, and a test compares the two.

#include <set>
#include <string>

#include "berth/v1/config.pb.h"
#include "doctor/setup.h"

namespace berth::doctor {

struct Right {
  // Empty: in the whole cluster.
  std::string name_space;
  std::string group;
  // With its subresource, as in "pods/binding".
  std::string resource;
  // Empty: every object.
  std::string name;
  std::string verb;

  // As in "get secrets named x in team-a", or "list podgroups.scheduling.x-k8s.io".
  std::string Describe() const;
  // Only pods of a system that a cluster may well lack need it.
  bool IsOptional() const;

  auto operator<=>(const Right&) const = default;
};

struct Needs {
  std::set<Right> rights;
  // Those in which it makes pods, and which must therefore exist.
  std::set<std::string> namespaces;
};

// `home` is the namespace of the kubeconfig's context, or the server's own.
Needs NeedsOf(const v1::Config& config, const Setup& setup, const std::string& home);

}  // namespace berth::doctor
