#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "backends/kubernetes/workloads/roster.h"
#include "kube/json.h"

namespace berth::backends::kubernetes {

// Keeps the roster's members in step with their pods.
class PodReader {
 public:
  // Fills in the rules of the pod's role, or holds it with kPodRules or kVolume.
  using AddRules = std::function<void(const std::string& uid, Terms& terms)>;

  PodReader(Roster& roster, AddRules add_rules);

  void Read(kube::Json pod, Member& member);
  // For when the pod's rules have changed because of another object.
  void RefreshRules(Member& member);

 private:
  // True if they are not what they were.
  bool SetTerms(Member& member, Terms terms);

  Roster& roster_;
  const AddRules add_rules_;
  std::unordered_map<std::string, std::weak_ptr<const Terms>> shared_terms_;
  size_t tidy_size_ = 0;
};

// Tells one PodScheduled condition from another.
size_t HashNotice(std::string_view reason, std::string_view message);

}  // namespace berth::backends::kubernetes
