#pragma once

#include <memory>
#include <string>

#include "faults/server_host.h"

namespace berth::faults {

// The computer of a real agent, and its way to the server. If the agent is removed, the computer is
// wiped and joins again.
class AgentHost final : public Host {
 public:
  // With no `nodes` it offers its machine, and otherwise a cluster.
  AgentHost(Stage& stage, ServerHost& server, const std::string& name, std::string pool, int nodes);
  ~AgentHost() override;

  // The one that it has joined under. Empty if it has not.
  const std::string& agent_name() const { return identity_.name(); }

  // One of the faults of a link.
  void Break(Kind how);
  void Partition(Duration length);

 private:
  class Program;

  void Open(Process& process) override;
  void Close() override;
  void Unplug() override;
  void OnRemoved(const Error& why);

  ServerHost& server_;
  std::string pool_;
  std::shared_ptr<Route> route_;
  // The latest.
  std::shared_ptr<Link> link_;
  remote::wire::Identity identity_;
  std::unique_ptr<Program> program_;
};

}  // namespace berth::faults
