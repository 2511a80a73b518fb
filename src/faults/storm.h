#pragma once

#include <list>

#include "faults/users.h"

namespace berth::faults {

// The faults and requests that come out of the blue. Those that befall one message or one write
// are drawn where that is made.
class Storm {
 public:
  Storm(Stage& stage, const Layout& layout, ServerHost& server, std::list<AgentHost>& agents,
        Users& users);

  // How far clocks have jumped in all. Time limits may last that much longer.
  Duration jumps() const { return jumps_; }

 private:
  void Strike();
  void StrikeCluster(Kind kind, Site& site);
  void StrikeAgent(Kind kind, AgentHost& agent);
  void Jump(Kind kind, Host& host);
  void Operate();
  Host& DrawHost();
  Duration DrawLength();

  Stage& stage_;
  const Layout& layout_;
  ServerHost& server_;
  std::list<AgentHost>& agents_;
  Users& users_;
  Duration jumps_{};
};

}  // namespace berth::faults
