#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "agent/dialer.h"
#include "agent/fence.h"
#include "agent/membership.h"

namespace berth::agent {

// Keeps a link to the server: dials, joins, beats, notices silence, and dials again.
class Uplink {
 public:
  struct Hooks {
    // Adds the name that the agent would like, and its site.
    std::function<void(remote::wire::Hello&)> introduce;
    std::function<remote::wire::Figures()> count;
    std::function<void(const remote::wire::Welcome&)> on_linked;
    // The server's commands, and a Lease for each of its grants.
    std::function<void(internal::Command&)> on_command;
    Task on_unlinked;
    // Dialling again would not help, and does not happen.
    std::function<void(const Error&)> on_refused;
  };

  Uplink(Loop& loop, Dialer& dialer, Membership& membership, BootClock boot_clock, Hooks hooks);

  void Start() { Redial(); }
  // These do nothing unless it is linked.
  void Report(internal::Event event);
  void Beat();

 private:
  void Redial();
  void Dial();
  void OnItem(remote::wire::ToAgent::Item& item);
  void OnWelcome(const remote::wire::Welcome& welcome);
  void OnGrant(const remote::wire::Grant& grant);
  void SendHeartbeat(remote::wire::Heartbeat heartbeat);
  void AwaitBeat();
  void OnCut(Error why);
  Duration NextPause();

  Loop& loop_;
  Dialer& dialer_;
  Membership& membership_;
  BootClock boot_clock_;
  Hooks hooks_;
  std::string instance_;
  std::minstd_rand random_;

  // The first is being tried.
  std::vector<Membership::Way> ways_;
  std::optional<Error> first_refusal_;
  std::unique_ptr<remote::AgentChannel> channel_;
  bool linked_ = false;
  remote::wire::Terms terms_;
  int silent_beats_ = 0;
  int failures_ = 0;
  int timeouts_ = 0;
  // Servers that have failed it since `failures_` last rose.
  size_t tried_in_round_ = 0;
  // Since the last link.
  std::set<std::string> complaints_;
  // For the next dial, the welcome or the next beat.
  Subscription timer_;
};

}  // namespace berth::agent
