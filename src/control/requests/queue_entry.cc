#include "control/requests/queue_entry.h"

#include "base/text.h"
#include "control/requests/visibility.h"
#include "schema/config_rules.h"

namespace berth::control {

Result<std::string> ChooseQueue(const Principal& owner, const Rules& rules) {
  std::string usual(schema::kDefaultQueue);
  if (owner.HasIn(usual, Role::kUser)) return usual;
  const std::vector<std::string> own = OpenQueuesOf(owner, Role::kUser, rules);
  if (own.size() == 1) return own[0];
  if (own.empty()) {
    return Fail(ErrorCode::kDenied, "none of {}'s queues exists any more: ask an operator",
                owner.name);
  }
  return InField<std::string>(
      "queue", Invalid("{} has several queues: choose {}", owner.name, Enumerate(own, "or")));
}

Result<const QueueRules*> EnterQueue(const Principal& caller, const std::string& owner,
                                     const std::string& queue, const Rules& rules) {
  BERTH_TRY(CheckHasIn(caller, queue, caller.name == owner ? Role::kUser : Role::kOperator, rules));
  // The usual hint would name the queues of others.
  if (!caller.SeesAll() && !rules.queues.contains(queue)) {
    return InField<const QueueRules*>(
        "queue", Fail(ErrorCode::kRefused, "queue {} exists no more: ask an operator", queue));
  }
  return InField("queue", rules.FindOpenQueue(queue));
}

Result<> ApplyPriorityCap(const QueueRules& queue, internal::JobDefinition& definition) {
  Result<> allowed = CheckPriority(definition.spec(), queue);
  if (allowed || (definition.spec().has_priority() && definition.bridge().empty())) return allowed;
  definition.mutable_spec()->set_priority(*queue.max_priority);
  return {};
}

}  // namespace berth::control
