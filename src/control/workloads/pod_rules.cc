#include "control/workloads/pod_rules.h"

#include <algorithm>
#include <vector>

#include "control/to_core.h"

namespace berth::control {
namespace {

template <typename Messages, typename Convert>
auto ConvertEach(const Messages& messages, Convert convert) {
  std::vector<decltype(convert(messages[0]))> converted;
  converted.reserve(messages.size());
  for (const auto& message : messages) converted.push_back(convert(message));
  return converted;
}

// The enumerations here and in the core list the same values in the same order.
Requirement ToRequirement(const internal::NodeRequirement& requirement) {
  return {.key = requirement.key(),
          .test = static_cast<Requirement::Operator>(requirement.operator_()),
          .values = {requirement.values().begin(), requirement.values().end()}};
}

core::NodeTerm ToTerm(const internal::NodeTerm& term) {
  return ConvertEach(term.all_of(), ToRequirement);
}

core::NodeConstraint ToConstraint(const internal::NodeConstraint& constraint) {
  return {.source = constraint.source(),
          .any_of = ConvertEach(constraint.any_of(), ToTerm),
          .is_affinity = constraint.is_affinity()};
}

core::NodePreference ToPreference(const internal::NodePreference& preference) {
  return {.weight = preference.weight(), .term = ToTerm(preference.term())};
}

core::Relation ToRelation(const internal::Relation& relation) {
  return {.kind = static_cast<core::Relation::Kind>(relation.kind()),
          .mark = relation.mark(),
          .scope = static_cast<core::Relation::Scope>(relation.scope()),
          .topology_key = relation.topology_key(),
          .weight = relation.weight(),
          .source = relation.source(),
          .max_skew = relation.max_skew(),
          .min_domains = relation.min_domains(),
          .ignores_affinity = relation.ignores_affinity(),
          .honors_taints = relation.honors_taints()};
}

core::Attachment ToAttachment(const internal::Attachment& attachment) {
  return {.resource = attachment.resource(), .volume = attachment.volume()};
}

bool ToleratesCordon(const v1::Toleration& toleration) {
  return (toleration.key().empty() || toleration.key() == "node.kubernetes.io/unschedulable") &&
         (toleration.operator_() == "Exists" || toleration.value().empty()) &&
         (toleration.effect().empty() || toleration.effect() == "NoSchedule");
}

}  // namespace

void ApplyRules(const internal::PodRules& rules, core::Role& role) {
  role.tolerations =
      ConvertEach(rules.tolerations(), [](const v1::Toleration& stated) { return ToCore(stated); });
  role.rules = {.constraints = ConvertEach(rules.constraints(), ToConstraint),
                .preferences = ConvertEach(rules.preferences(), ToPreference),
                .relations = ConvertEach(rules.relations(), ToRelation),
                .marks = {rules.marks().begin(), rules.marks().end()},
                .attachments = ConvertEach(rules.attachments(), ToAttachment),
                .ignores_cordon = std::ranges::any_of(rules.tolerations(), ToleratesCordon)};
}

void ApplyRules(const internal::PodRules& rules, core::Occupant& occupant) {
  occupant.marks = {rules.marks().begin(), rules.marks().end()};
  occupant.attachments = ConvertEach(rules.attachments(), ToAttachment);
}

}  // namespace berth::control
