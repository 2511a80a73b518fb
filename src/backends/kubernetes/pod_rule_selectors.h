#pragma once

// Kubernetes' two kinds of selector: of objects by their labels, and of nodes.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/requirement.h"
#include "base/result.h"
#include "berth/internal/backend.pb.h"
#include "berth/internal/pod_rules.pb.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

// Sorted by key.
using LabelList = std::vector<std::pair<std::string, std::string>>;

LabelList ReadLabels(kube::Json labels);
std::optional<std::string_view> FindLabel(const LabelList& labels, std::string_view key);

class LabelSelector {
 public:
  // Reads `matchLabels` and `matchExpressions`. A missing selector matches nothing, and an empty
  // one everything.
  static Result<LabelSelector> Read(kube::Json selector);

  // Narrows it, unless it is missing.
  void Require(Requirement requirement);
  bool Matches(const LabelList& labels) const;

  bool missing() const { return missing_; }
  // Sorted, and each once.
  const std::vector<Requirement>& requirements() const { return requirements_; }
  // As in "app=web,tier notin (a,b)". Equal for selectors that differ only in order or spelling.
  std::string Text() const;

 private:
  bool missing_ = true;
  std::vector<Requirement> requirements_;
};

// Reads `matchExpressions` and `matchFields`.
Result<internal::NodeTerm> ReadNodeTerm(kube::Json term);
// Reads `nodeSelectorTerms`. A term that cannot be read matches no node, as in kube-scheduler; it
// fails if that leaves none.
Result<internal::NodeConstraint> ReadNodeSelector(kube::Json selector, std::string_view source);

bool Matches(const internal::NodeTerm& term, const internal::Node& node);
bool Matches(const internal::NodeConstraint& constraint, const internal::Node& node);

}  // namespace berth::backends::kubernetes
