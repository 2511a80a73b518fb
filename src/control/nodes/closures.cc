#include "control/nodes/closures.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr const char* kNodesSetting = "nodes";

}  // namespace

Closures::Closures(Loop& loop, Journal& journal, const Rules& rules, Task on_change)
    : loop_(loop), journal_(journal), rules_(rules), on_change_(std::move(on_change)) {}

Result<> Closures::Restore(const StoredState& stored) {
  const auto bytes = stored.settings.find(kNodesSetting);
  if (bytes == stored.settings.end()) return {};
  if (!record_.ParseFromString(bytes->second)) {
    return Fail(ErrorCode::kInternal,
                "the record of drained nodes is damaged: restore the database from a backup");
  }
  EndQuarantines();
  return {};
}

void Closures::Drain(const std::string& node, const std::string& message) {
  internal::NodesRecord::Closure& closure = (*record_.mutable_closed())[node];
  closure.set_message(message);
  closure.clear_until_micros();
  LogInfo("node {} is {}", node, message);
  OnChanged();
}

void Closures::Quarantine(const std::string& node, size_t failures, size_t nodes) {
  const HealingRules& healing = rules_.healing;
  const size_t most = healing.most_quarantined.value_or(std::max<size_t>(nodes / 10, 1));
  if (most == 0) return;
  const auto quarantined = std::ranges::count_if(
      record_.closed(), [](const auto& closed) { return closed.second.until_micros() != 0; });
  const std::string message =
      fmt::format("it failed {} within {}", Count(static_cast<int64_t>(failures), "different job"),
                  FormatDuration(healing.quarantine_window));
  if (std::cmp_greater_equal(quarantined, most)) {
    return LogWarning("node {} stays in use although {}: healing.quarantine.maxNodes is {}", node,
                      message, most);
  }
  internal::NodesRecord::Closure& closure = (*record_.mutable_closed())[node];
  closure.set_message(message);
  closure.set_until_micros((loop_.Now() + healing.quarantine_time).time_since_epoch().count());
  LogWarning("node {} is quarantined for {}: {}", node, FormatDuration(healing.quarantine_time),
             message);
  OnChanged();
}

bool Closures::Resume(const std::string& node) {
  if (record_.mutable_closed()->erase(node) == 0) return false;
  LogInfo("node {} is resumed", node);
  OnChanged();
  return true;
}

void Closures::Describe(v1::Node& node) const {
  const internal::NodesRecord::Closure& closure = record_.closed().at(node.name());
  const Time until(Duration(closure.until_micros()));
  node.set_state(until == Time() ? "drained" : "quarantined");
  node.set_message(closure.message());
  if (until != Time()) *node.mutable_until() = schema::ToTimestamp(until);
}

void Closures::OnChanged() {
  journal_.Changes().settings[kNodesSetting] = record_.SerializeAsString();
  on_change_();
  Time first = Time::max();
  for (const auto& [name, closure] : record_.closed()) {
    if (closure.until_micros() != 0)
      first = std::min(first, Time(Duration(closure.until_micros())));
  }
  next_release_.reset();
  if (first != Time::max()) {
    next_release_ = loop_.After(first - loop_.Now(), [this] { EndQuarantines(); });
  }
}

void Closures::EndQuarantines() {
  auto& closed = *record_.mutable_closed();
  for (auto each = closed.begin(); each != closed.end();) {
    const Time until(Duration(each->second.until_micros()));
    each = until != Time() && until <= loop_.Now() ? closed.erase(each) : std::next(each);
  }
  OnChanged();
}

}  // namespace berth::control
