#pragma once

#include <string>

#include "berth/internal/records.pb.h"
#include "control/journal.h"
#include "control/rules.h"

namespace berth::control {

// The stored record of nodes that are drained or quarantined. Quarantines end by themselves.
class Closures {
 public:
  Closures(Loop& loop, Journal& journal, const Rules& rules, Task on_change);

  Result<> Restore(const StoredState& stored);

  void Drain(const std::string& node, const std::string& message);
  // For a node that has failed so many jobs, unless too many of all `nodes` are quarantined
  // already.
  void Quarantine(const std::string& node, size_t failures, size_t nodes);
  // Returns whether it was closed.
  bool Resume(const std::string& node);

  bool Has(const std::string& node) const { return record_.closed().contains(node); }
  // Sets the state of a node that it has.
  void Describe(v1::Node& node) const;

 private:
  void OnChanged();
  void EndQuarantines();

  Loop& loop_;
  Journal& journal_;
  const Rules& rules_;
  Task on_change_;
  internal::NodesRecord record_;
  Subscription next_release_;
};

}  // namespace berth::control
