#pragma once

// Resolves the selectors in pods' rules into marks. It does no I/O.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "backends/kubernetes/pod_rule_reader.h"

namespace berth::backends::kubernetes {

class PodRuleIndex {
 public:
  // The UIDs of other pods for which Describe may now give something else.
  using Changed = std::vector<std::string>;

  // As in PodRuleBook.
  Changed Observe(kube::Json object);
  Changed Forget(const std::string& uid);
  Result<> Describe(const std::string& uid, internal::PodRules& rules) const;

  // Whether some rule has selected namespaces by their labels. Such rules are resolved only from
  // NoteNamespacesListed on.
  bool needs_namespaces() const { return needs_namespaces_; }
  bool namespaces_listed() const { return namespaces_listed_; }
  Changed PutNamespace(const std::string& name, LabelList labels);
  void RemoveNamespace(const std::string& name) { namespaces_.erase(name); }
  Changed NoteNamespacesListed();

 private:
  // Shared by the pods that have the same key.
  struct SharedWishes {
    PodWishes wishes;
    int holders = 0;
  };
  using Wishes = std::unordered_map<std::string, SharedWishes>;

  struct Pod {
    // Its namespace, and then each label's key and value, each followed by a NUL.
    std::string identity;
    Wishes::value_type* wishes = nullptr;
    bool waiting = false;
    bool terminating = false;
  };
  using Pods = std::unordered_map<std::string, Pod>;
  using Entry = Pods::value_type;

  // A selection that some pod's rule uses.
  struct Active {
    Selection selection;
    int holders = 0;
    // A requirement of it that lists values; null if it has none.
    const Requirement* anchor = nullptr;
  };

  // Those that have, or are anchored at, one value of a label.
  struct Bucket {
    std::unordered_set<const Entry*> pods;
    std::vector<const Active*> selections;
  };
  using Buckets = std::map<std::string, Bucket, std::less<>>;

  enum class Match { kNo, kYes, kUnknown };

  Wishes::value_type* Hold(kube::Json object, Changed& changed);
  void Drop(Wishes::value_type* wishes, Changed& changed);
  void Activate(const Selection& selection, Changed& changed);
  void Deactivate(const std::string& mark, Changed& changed);
  const Requirement* ChooseAnchor(const Selection& selection);
  Buckets& BucketsOf(const std::string& key);
  void File(const Entry& entry, bool present);
  void AddSelected(const Active& active, Changed& changed) const;
  Match Selects(const Selection& selection, const Pod& pod) const;
  Match Covers(const PodTerm& term, std::string_view name_space) const;

  Pods pods_;
  Wishes wishes_;
  std::unordered_map<std::string, Active> active_;  // by mark
  // Only for the keys that selections have asked for, so that other labels cost nothing.
  std::map<std::string, Buckets, std::less<>> by_label_;
  std::vector<const Active*> unanchored_;
  std::map<std::string, LabelList, std::less<>> namespaces_;
  bool needs_namespaces_ = false;
  bool namespaces_listed_ = false;
};

}  // namespace berth::backends::kubernetes
