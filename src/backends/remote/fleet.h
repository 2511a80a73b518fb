#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "backends/remote/errands.h"
#include "backends/remote/remote_attempts.h"
#include "control/backend.h"
#include "control/roster.h"

namespace berth::remote {

// The server's own backend and all its agents, as one backend. Like the controller, it is destroyed
// only once the loop has stopped.
class Fleet final : public control::Backend, public control::Roster {
 public:
  // What the bearer of a new link showed: one of the two.
  struct Pass {
    // From Recognise.
    std::string hash;
    // For a pool's join token. Gives the pool, unless the token has been revoked since.
    std::function<Result<std::string>()> find_pool;
    // Counts an agent that joins against that token, unless it is used up. May be null.
    std::function<Result<>(const std::string& agent)> spend;
  };

  // `own` is null for a server with no nodes of its own.
  Fleet(Loop& loop, control::Backend* own, std::string install_id);

  // Before Connect.
  Result<> Restore(const control::StoredState& stored) { return records_.Restore(stored.settings); }
  // Once the controller has recovered its jobs, and before any link or change to the roster.
  void Attach(control::Journal& journal) { records_.Attach(journal); }

  control::BackendTraits traits() const override;
  void Connect(EventSink sink) override;
  void Send(const internal::Command& command) override;
  void Close(const Task& done) override;

  std::string Invite(const std::string& pool, const std::string& name, bool is_worker) override;
  // Leased work counts as lost only once the agent has stopped it, or the lease has run out.
  void Dismiss(const std::string& name) override;
  std::vector<v1::Agent> Agents() const override;

  // Fails unless agents may join it.
  Result<> CheckPool(const std::string& pool) const;
  // As AgentRecords::Recognise.
  std::optional<Result<std::string>> Recognise(std::string_view bearer) const {
    return records_.Recognise(bearer);
  }
  void Accept(Pass pass, std::unique_ptr<Pipe> pipe);

 private:
  // A link that has yet to say who it is.
  struct Caller {
    Pass pass;
    std::unique_ptr<ServerChannel> channel;
    Subscription patience;
  };

  Peer::Hooks MakeHooks();
  Peer* Find(const std::string& name);
  Peer& Add(wire::AgentRecord& record);
  void Erase(const std::string& name);
  void EraseSoonIfDrained(const Peer& peer);
  void Configure(const v1::Config& config);
  void Configure(Peer& peer) const;
  bool Route(const internal::Command& command);
  Result<> Greet(Caller& caller, const wire::Hello& hello);
  Result<wire::AgentRecord*> Identify(const Pass& pass, const wire::Hello& hello);
  std::string UnusedName(const std::string& wish);
  Result<> OnAgentEvent(Peer& peer, internal::Event& event);
  void OnOwnEvent(const internal::Event& event);
  void Enqueue(internal::Event event);
  void Flush();

  Loop& loop_;
  control::Backend* own_;
  EventSink sink_;
  std::deque<internal::Event> events_;
  bool flushing_ = false;
  std::set<std::string> own_nodes_;
  std::map<std::string, PoolTerms> pools_;
  AgentRecords records_;
  RemoteAttempts attempts_;
  Errands errands_;
  Peer::Hooks hooks_;
  std::map<std::string, Peer> peers_;
  std::list<Caller> callers_;
};

}  // namespace berth::remote
