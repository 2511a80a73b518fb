#include "backends/kubernetes/pod_rule_selectors.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace berth::backends::kubernetes {
namespace {

using Operator = Requirement::Operator;

// In the order of Requirement::Operator, which is also that of NodeRequirement::Operator.
constexpr std::array<std::string_view, 6> kOperators = {"In",           "NotIn", "Exists",
                                                        "DoesNotExist", "Gt",    "Lt"};

Result<Requirement> ReadRequirement(kube::Json expression) {
  const std::string_view name = expression["operator"].text();
  const auto* const known = std::ranges::find(kOperators, name);
  if (known == kOperators.end()) return Invalid("the operator \"{}\" is not supported", name);
  Requirement requirement{.key = expression["key"].string(),
                          .test = static_cast<Operator>(known - kOperators.begin())};
  if (requirement.key.empty()) return Invalid("an expression has no key");
  std::vector<std::string>& values = requirement.values;
  for (const kube::Json value : expression["values"].items()) values.push_back(value.string());
  const bool compares =
      requirement.test == Operator::kGreater || requirement.test == Operator::kLess;
  if (compares && (values.size() != 1 || !ParseLabelNumber(values[0]))) {
    return Invalid("the operator {} on {} needs one whole number", name, requirement.key);
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return requirement;
}

void Add(const Requirement& requirement, internal::NodeTerm& term) {
  internal::NodeRequirement& added = *term.add_all_of();
  added.set_key(requirement.key);
  added.set_operator_(static_cast<internal::NodeRequirement::Operator>(requirement.test));
  for (const std::string& value : requirement.values) added.add_values(value);
}

std::string TextOf(const Requirement& requirement) {
  const auto& [key, test, values] = requirement;
  if (test == Operator::kExists) return key;
  if (test == Operator::kDoesNotExist) return "!" + key;
  if (test == Operator::kIn && values.size() == 1) return key + "=" + values[0];
  return fmt::format("{} {} ({})", key, ToLower(kOperators[static_cast<size_t>(test)]),
                     Join(values, ","));
}

bool Accepts(const internal::NodeRequirement& wanted, const internal::Node& node) {
  const Requirement requirement{.test = static_cast<Operator>(wanted.operator_()),
                                .values = {wanted.values().begin(), wanted.values().end()}};
  if (wanted.key().empty()) return requirement.Accepts(node.name());
  const auto label = node.labels().find(wanted.key());
  if (label == node.labels().end()) return requirement.Accepts(std::nullopt);
  return requirement.Accepts(label->second);
}

}  // namespace

LabelList ReadLabels(kube::Json labels) {
  LabelList list;
  for (const auto& [key, value] : labels.fields()) list.emplace_back(key, value.text());
  std::ranges::sort(list);
  return list;
}

std::optional<std::string_view> FindLabel(const LabelList& labels, std::string_view key) {
  const auto found = std::ranges::find(labels, key, &LabelList::value_type::first);
  if (found == labels.end()) return std::nullopt;
  return found->second;
}

Result<LabelSelector> LabelSelector::Read(kube::Json selector) {
  LabelSelector read;
  read.missing_ = !selector;
  for (const auto& [key, value] : selector["matchLabels"].fields()) {
    read.Require({.key = std::string(key), .values = {value.string()}});
  }
  for (const kube::Json expression : selector["matchExpressions"].items()) {
    BERTH_ASSIGN(Requirement requirement, ReadRequirement(expression));
    read.Require(std::move(requirement));
  }
  return read;
}

void LabelSelector::Require(Requirement requirement) {
  const auto place = std::ranges::lower_bound(requirements_, requirement);
  if (missing_ || (place != requirements_.end() && *place == requirement)) return;
  requirements_.insert(place, std::move(requirement));
}

bool LabelSelector::Matches(const LabelList& labels) const {
  return !missing_ && std::ranges::all_of(requirements_, [&](const Requirement& requirement) {
    return requirement.Accepts(FindLabel(labels, requirement.key));
  });
}

std::string LabelSelector::Text() const {
  if (requirements_.empty()) return missing_ ? "<none>" : "<all>";
  std::vector<std::string> parts;
  parts.reserve(requirements_.size());
  for (const Requirement& requirement : requirements_) parts.push_back(TextOf(requirement));
  return Join(parts, ",");
}

Result<internal::NodeTerm> ReadNodeTerm(kube::Json term) {
  internal::NodeTerm read;
  for (const kube::Json expression : term["matchExpressions"].items()) {
    BERTH_ASSIGN(const Requirement requirement, ReadRequirement(expression));
    Add(requirement, read);
  }
  for (const kube::Json expression : term["matchFields"].items()) {
    BERTH_ASSIGN(Requirement requirement, ReadRequirement(expression));
    if (requirement.key != "metadata.name") {
      return Invalid("matchFields knows only metadata.name, not {}", requirement.key);
    }
    requirement.key.clear();
    Add(requirement, read);
  }
  return read;
}

Result<internal::NodeConstraint> ReadNodeSelector(kube::Json selector, std::string_view source) {
  internal::NodeConstraint constraint;
  constraint.set_source(std::string(source));
  std::string problem;
  for (const kube::Json each : selector["nodeSelectorTerms"].items()) {
    if (auto term = ReadNodeTerm(each)) {
      *constraint.add_any_of() = *std::move(term);
    } else {
      problem = term.error().message;
    }
  }
  if (constraint.any_of().empty() && !problem.empty()) return Invalid("{}: {}", source, problem);
  return constraint;
}

bool Matches(const internal::NodeTerm& term, const internal::Node& node) {
  return !term.all_of().empty() &&
         std::ranges::all_of(term.all_of(), [&](const auto& each) { return Accepts(each, node); });
}

bool Matches(const internal::NodeConstraint& constraint, const internal::Node& node) {
  return std::ranges::any_of(constraint.any_of(),
                             [&](const auto& term) { return Matches(term, node); });
}

}  // namespace berth::backends::kubernetes
