#pragma once

// The part of replica 0's shim that knows the whole role: where the others listen, and which steps
// have which of their CPUs and GPUs.

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "shim/gang/briefing.h"
#include "shim/gang/wire.h"
#include "shim/slurm/layout.h"

namespace berth::shim {

class Steward {
 public:
  // `briefing` outlives this.
  explicit Steward(const Briefing& briefing);

  // Takes a connection whose first packet was kJoin or kWish.
  void Admit(Wire wire, const Packet& first);
  void Watch(Interests& interests) const;
  void Pump(const Interests& interests);

  // The nodes that have not joined yet.
  Words Missing() const;
  bool complete() const { return missing_ == 0; }
  // Once it is complete: returns each replica's hostname, and tells the others.
  Words ShareHostnames();
  void SignalSteps(uint32_t signal);
  // Has the others end their tasks.
  void StopOthers();

 private:
  struct Claim {
    Wire wire;
    Wish wish;
    std::optional<Grant> grant;
  };

  void Serve(Claim& claim);

  const Briefing& briefing_;
  // By rank. The port is 0 until it has joined.
  std::vector<Seat> members_;
  size_t missing_;
  std::list<Wire> joined_;
  Ledger ledger_;
  std::list<Claim> claims_;
};

}  // namespace berth::shim
