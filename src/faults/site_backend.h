#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/remote/protocol.h"
#include "control/backend.h"
#include "faults/site.h"

namespace berth::faults {

// Keeps to the contract of backend.proto, and no more. It acts on commands and sees changes only
// after a lag, and whatever it had not done or said dies with its process. Like a real backend it
// knows a replica only by its files, and so runs one again if it is told to after those are gone.
class SiteBackend final : public control::Backend {
 public:
  SiteBackend(Stage& stage, Site& site, Process& process)
      : stage_(stage), site_(site), process_(process) {}
  SiteBackend(const SiteBackend&) = delete;
  SiteBackend& operator=(const SiteBackend&) = delete;
  ~SiteBackend() override { site_.Watch(nullptr); }

  control::BackendTraits traits() const override;
  void Connect(EventSink sink) override;
  void Send(const internal::Command& command) override;

 private:
  struct Follower {
    int index = 0;
    // Null until it is launched or found.
    Site::ReplicaPtr replica;
    int sent = 0;
    int saved = 0;
    bool started = false;
    bool ended = false;
  };

  struct Attempt {
    internal::Start start;
    std::vector<Follower> followers;
    bool launched = false;
    bool warning_due = false;
    bool stopped = false;
    std::set<std::string> lost_nodes;
  };

  void Start(const internal::Start& start);
  void Obey(Attempt& attempt, const internal::Command& command);
  void RenewLeases(Duration end);
  void Sweep();
  void LookSoon();
  void Look();
  void LookAtAttempts();
  // False if the attempt is withdrawn instead.
  bool Launch(Attempt& attempt);
  void Adopt(Attempt& attempt);
  void Steer(const Attempt& attempt, const Follower& follower);
  void Report(const Attempt& attempt, Follower& follower);
  void ReportEnd(const Attempt& attempt, Follower& follower, Site::Cause cause);
  void ReportNodes();
  void ReportOccupants();
  void MaybeRepeatLast(const Attempt& attempt);
  template <typename Body>
  static Body& About(const Attempt& attempt, const Follower& follower, Body* body);

  Stage& stage_;
  Site& site_;
  Process& process_;
  EventSink sink_;
  Subscription look_;
  std::vector<Subscription> repeats_;
  // Gathered during a look, since the sink may call Send.
  std::vector<internal::Event> events_;
  std::map<remote::AttemptId, Attempt> attempts_;
  std::vector<JobId> to_inspect_;
  Duration lease_end_{};
  // As they were reported.
  std::map<std::string, Site::Health> nodes_;
  std::set<std::string> occupants_;
  std::optional<bool> unreachable_;
};

}  // namespace berth::faults
