#include "backends/kubernetes/workloads/domains.h"

#include <vector>

#include "base/cloud_levels.h"

namespace berth::backends::kubernetes {
namespace {

// The labels that name the domain. The last is the level's own.
std::vector<std::string> LabelsOf(const internal::Node& node, const std::string& level,
                                  const v1::TopologyConfig& topology) {
  std::vector<std::string> path;
  for (const v1::TopologyLevel& each : topology.levels()) {
    path.push_back(each.label());
    if (each.name() == level || each.label() == level) return path;
  }
  if (!path.empty()) return {level};
  for (const CloudLevel& each : CloudLevels()) {
    for (const std::string& label : each.labels) {
      if (each.name == level && node.labels().contains(label)) return {label};
    }
  }
  return {level};
}

}  // namespace

std::optional<internal::NodeTerm> DomainOf(const internal::Node& node, const std::string& level,
                                           const v1::TopologyConfig& topology) {
  internal::NodeTerm term;
  if (level == "host" || level == "kubernetes.io/hostname") {
    term.add_all_of()->add_values(node.name());
    return term;
  }
  const std::vector<std::string> labels = LabelsOf(node, level, topology);
  if (!node.labels().contains(labels.back())) return std::nullopt;
  for (const std::string& label : labels) {
    internal::NodeRequirement& requirement = *term.add_all_of();
    requirement.set_key(label);
    if (node.labels().contains(label)) {
      requirement.add_values(node.labels().at(label));
    } else {
      requirement.set_operator_(internal::NodeRequirement::DOES_NOT_EXIST);
    }
  }
  return term;
}

}  // namespace berth::backends::kubernetes
