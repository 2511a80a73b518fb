#include "backends/kubernetes/pod_rule_index.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace berth::backends::kubernetes {
namespace {

std::string IdentityOf(kube::Json metadata) {
  const auto labels = metadata["labels"].fields();
  size_t size = metadata["namespace"].text().size() + 1;
  for (const auto& [key, value] : labels) size += key.size() + value.text().size() + 2;
  std::string identity;
  identity.reserve(size);
  identity.append(metadata["namespace"].text()) += '\0';
  for (const auto& [key, value] : labels) {
    identity.append(key) += '\0';
    identity.append(value.text()) += '\0';
  }
  return identity;
}

std::string_view TakePart(std::string_view& rest) {
  const std::string_view part = rest.substr(0, rest.find('\0'));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

std::string_view NamespaceIn(std::string_view identity) { return TakePart(identity); }

template <typename Visit>
void ForEachLabel(std::string_view identity, Visit visit) {
  TakePart(identity);
  while (!identity.empty()) {
    const std::string_view key = TakePart(identity);
    visit(key, TakePart(identity));
  }
}

std::optional<std::string_view> LabelIn(std::string_view identity, std::string_view wanted) {
  std::optional<std::string_view> found;
  ForEachLabel(identity, [&](std::string_view key, std::string_view value) {
    if (key == wanted) found = value;
  });
  return found;
}

bool LabelsMatch(const LabelSelector& selector, std::string_view identity) {
  const auto holds = [&](const Requirement& each) {
    return each.Accepts(LabelIn(identity, each.key));
  };
  return !selector.missing() && std::ranges::all_of(selector.requirements(), holds);
}

bool NeedsNamespaces(const PodWishes& wishes) {
  return std::ranges::any_of(wishes.selections, &Selection::needs_namespace_labels);
}

std::unexpected<Error> NamespacesUnknown() {
  return Fail(
      ErrorCode::kUnavailable,
      "a pod affinity selects namespaces by their labels, and Berth has not read those yet; "
      "if this lasts, check that it may list and watch namespaces");
}

}  // namespace

PodRuleIndex::Changed PodRuleIndex::Observe(kube::Json object) {
  const kube::Json metadata = object["metadata"];
  const auto [entry, fresh] = pods_.try_emplace(metadata["uid"].string());
  Pod& pod = entry->second;
  pod.waiting = object["spec"]["nodeName"].text().empty();
  pod.terminating = static_cast<bool>(metadata["deletionTimestamp"]);
  if (std::string identity = IdentityOf(metadata); identity != pod.identity) {
    File(*entry, false);
    pod.identity = std::move(identity);
    File(*entry, true);
  }
  Changed changed;
  // A pod that is bound keeps its selections, or their marks would come and go with each new pod.
  if (fresh || pod.waiting) Drop(std::exchange(pod.wishes, Hold(object, changed)), changed);
  std::erase(changed, entry->first);
  return changed;
}

PodRuleIndex::Changed PodRuleIndex::Forget(const std::string& uid) {
  Changed changed;
  const auto entry = pods_.find(uid);
  if (entry == pods_.end()) return changed;
  Wishes::value_type* wishes = entry->second.wishes;
  File(*entry, false);
  pods_.erase(entry);
  Drop(wishes, changed);
  return changed;
}

Result<> PodRuleIndex::Describe(const std::string& uid, internal::PodRules& rules) const {
  const auto entry = pods_.find(uid);
  if (entry == pods_.end()) return {};
  const Pod& pod = entry->second;
  if (pod.wishes != nullptr) {
    const PodWishes& wishes = pod.wishes->second.wishes;
    if (pod.waiting && !wishes.problem.empty()) return Invalid("{}", wishes.problem);
    if (pod.waiting && !namespaces_listed_ && NeedsNamespaces(wishes)) return NamespacesUnknown();
    rules.MergeFrom(wishes.rules);
  }
  if (active_.empty()) return {};
  std::vector<const Active*> candidates = unanchored_;
  ForEachLabel(pod.identity, [&](std::string_view key, std::string_view value) {
    const auto buckets = by_label_.find(key);
    if (buckets == by_label_.end()) return;
    const Bucket& bucket = buckets->second.find(value)->second;
    candidates.insert(candidates.end(), bucket.selections.begin(), bucket.selections.end());
  });
  std::ranges::sort(candidates, {}, [](const Active* active) -> std::string_view {
    return active->selection.mark;
  });
  for (const Active* active : candidates) {
    const Selection& selection = active->selection;
    const Match match = Selects(selection, pod);
    if (match == Match::kUnknown && pod.waiting) return NamespacesUnknown();
    if (match != Match::kYes) continue;
    if (!selection.imposes) {
      rules.add_marks(selection.mark);
    } else if (pod.waiting) {
      *rules.add_relations() = *selection.imposes;
    }
  }
  return {};
}

PodRuleIndex::Changed PodRuleIndex::PutNamespace(const std::string& name, LabelList labels) {
  Changed changed;
  const auto [entry, fresh] = namespaces_.try_emplace(name);
  if (!fresh && entry->second == labels) return changed;
  entry->second = std::move(labels);
  if (!namespaces_listed_) return changed;
  for (const auto& [uid, pod] : pods_) {
    if (NamespaceIn(pod.identity) == name) changed.push_back(uid);
  }
  return changed;
}

PodRuleIndex::Changed PodRuleIndex::NoteNamespacesListed() {
  Changed changed;
  if (std::exchange(namespaces_listed_, true)) return changed;
  // Those that are bound go first, so that no rule is applied before its marks are known.
  for (const bool waiting : {false, true}) {
    for (const auto& [uid, pod] : pods_) {
      if (pod.waiting == waiting) changed.push_back(uid);
    }
  }
  return changed;
}

PodRuleIndex::Wishes::value_type* PodRuleIndex::Hold(kube::Json object, Changed& changed) {
  std::string key = WishesKey(object);
  if (key.empty()) return nullptr;
  const auto [entry, fresh] = wishes_.try_emplace(std::move(key));
  SharedWishes& shared = entry->second;
  ++shared.holders;
  if (fresh) {
    shared.wishes = ReadWishes(object);
    for (const Selection& selection : shared.wishes.selections) Activate(selection, changed);
  }
  return &*entry;
}

void PodRuleIndex::Drop(Wishes::value_type* wishes, Changed& changed) {
  if (wishes == nullptr || --wishes->second.holders > 0) return;
  for (const Selection& each : wishes->second.wishes.selections) Deactivate(each.mark, changed);
  wishes_.erase(wishes_.find(wishes->first));
}

void PodRuleIndex::Activate(const Selection& selection, Changed& changed) {
  Active& active = active_[selection.mark];
  if (active.holders++ > 0) return;
  active.selection = selection;
  active.anchor = ChooseAnchor(active.selection);
  needs_namespaces_ |= selection.needs_namespace_labels();
  if (active.anchor == nullptr) {
    unanchored_.push_back(&active);
  } else {
    for (const std::string& value : active.anchor->values) {
      BucketsOf(active.anchor->key)[value].selections.push_back(&active);
    }
  }
  AddSelected(active, changed);
}

void PodRuleIndex::Deactivate(const std::string& mark, Changed& changed) {
  Active& active = active_.at(mark);
  if (--active.holders > 0) return;
  AddSelected(active, changed);
  if (active.anchor == nullptr) {
    std::erase(unanchored_, &active);
  } else {
    Buckets& buckets = BucketsOf(active.anchor->key);
    for (const std::string& value : active.anchor->values) {
      Bucket& bucket = buckets.at(value);
      std::erase(bucket.selections, &active);
      if (bucket.pods.empty() && bucket.selections.empty()) buckets.erase(value);
    }
  }
  active_.erase(mark);
}

// The requirement that the fewest pods meet.
const Requirement* PodRuleIndex::ChooseAnchor(const Selection& selection) {
  const Requirement* best = nullptr;
  size_t least = std::numeric_limits<size_t>::max();
  for (const Requirement& requirement : selection.all_of[0].selector.requirements()) {
    if (requirement.test != Requirement::Operator::kIn) continue;
    const Buckets& buckets = BucketsOf(requirement.key);
    size_t crowd = 0;
    for (const std::string& value : requirement.values) {
      const auto bucket = buckets.find(value);
      if (bucket == buckets.end()) continue;
      crowd += bucket->second.pods.size() + bucket->second.selections.size();
    }
    if (crowd < least) std::tie(least, best) = std::pair(crowd, &requirement);
  }
  return best;
}

PodRuleIndex::Buckets& PodRuleIndex::BucketsOf(const std::string& key) {
  const auto [buckets, fresh] = by_label_.try_emplace(key);
  if (!fresh) return buckets->second;
  for (const Entry& entry : pods_) {
    if (const auto value = LabelIn(entry.second.identity, key)) {
      buckets->second[std::string(*value)].pods.insert(&entry);
    }
  }
  return buckets->second;
}

void PodRuleIndex::File(const Entry& entry, bool present) {
  if (by_label_.empty()) return;
  ForEachLabel(entry.second.identity, [&](std::string_view key, std::string_view value) {
    const auto buckets = by_label_.find(key);
    if (buckets == by_label_.end()) return;
    const auto bucket = buckets->second.try_emplace(std::string(value)).first;
    auto& [pods, selections] = bucket->second;
    if (present) {
      pods.insert(&entry);
    } else {
      pods.erase(&entry);
    }
    if (pods.empty() && selections.empty()) buckets->second.erase(bucket);
  });
}

void PodRuleIndex::AddSelected(const Active& active, Changed& changed) const {
  const auto add = [&](const Entry& entry) {
    if ((entry.second.waiting || !active.selection.imposes) &&
        Selects(active.selection, entry.second) != Match::kNo) {
      changed.push_back(entry.first);
    }
  };
  if (active.anchor == nullptr) {
    for (const Entry& entry : pods_) add(entry);
    return;
  }
  for (const std::string& value : active.anchor->values) {
    for (const Entry* entry : by_label_.at(active.anchor->key).at(value).pods) add(*entry);
  }
}

PodRuleIndex::Match PodRuleIndex::Selects(const Selection& selection, const Pod& pod) const {
  if (selection.without_terminating && pod.terminating) return Match::kNo;
  Match match = Match::kYes;
  for (const PodTerm& term : selection.all_of) {
    const Match covered = Covers(term, NamespaceIn(pod.identity));
    if (covered == Match::kNo || !LabelsMatch(term.selector, pod.identity)) return Match::kNo;
    if (covered == Match::kUnknown) match = covered;
  }
  return match;
}

PodRuleIndex::Match PodRuleIndex::Covers(const PodTerm& term, std::string_view name_space) const {
  if (std::ranges::binary_search(term.namespaces, name_space)) return Match::kYes;
  const LabelSelector& selector = term.namespace_selector;
  if (selector.requirements().empty()) return selector.missing() ? Match::kNo : Match::kYes;
  const auto labels = namespaces_.find(name_space);
  if (!namespaces_listed_ || labels == namespaces_.end()) return Match::kUnknown;
  return selector.Matches(labels->second) ? Match::kYes : Match::kNo;
}

}  // namespace berth::backends::kubernetes
