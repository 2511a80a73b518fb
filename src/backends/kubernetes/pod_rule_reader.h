#pragma once

// What one pod says about its place, before that is resolved against other pods.

#include <optional>
#include <string>
#include <vector>

#include "backends/kubernetes/pod_rule_selectors.h"
#include "berth/internal/pod_rules.pb.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

struct PodTerm {
  // It covers these, and those that `namespace_selector` matches.
  std::vector<std::string> namespaces;
  LabelSelector namespace_selector;
  LabelSelector selector;
};

// The pods that a rule is about.
struct Selection {
  // Equal for equal selections.
  std::string mark;
  std::vector<PodTerm> all_of;
  bool without_terminating = false;
  // If this is set, the selected pods get it as a relation, and the pod with the rule carries the
  // mark. Otherwise the selected pods carry the mark.
  std::optional<internal::Relation> imposes;

  bool needs_namespace_labels() const;
};

struct PodWishes {
  // Without the marks and relations that it gets by being selected.
  internal::PodRules rules;
  std::vector<Selection> selections;
  // The first rule that is not understood; empty if there is none.
  std::string problem;
};

// Of a pod that is bound, it reads only what restricts others: host ports and anti-affinity.
PodWishes ReadWishes(kube::Json pod);

// Equal for pods of which ReadWishes gives the same, and much cheaper. Empty if that is nothing.
std::string WishesKey(kube::Json pod);

}  // namespace berth::backends::kubernetes
