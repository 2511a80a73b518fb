#include "backends/remote/fleet.h"

#include "base/log.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/version.h"
#include "schema/names.h"

namespace berth::remote {
namespace {

constexpr Duration kHelloPatience = std::chrono::seconds(30);

}  // namespace

Fleet::Fleet(Loop& loop, control::Backend* own, std::string install_id)
    : loop_(loop),
      own_(own),
      records_(std::move(install_id)),
      attempts_(own, std::bind_front(&Fleet::Find, this), std::bind_front(&Fleet::Enqueue, this)),
      errands_(loop, std::bind_front(&Fleet::Find, this), std::bind_front(&Fleet::Enqueue, this)),
      hooks_(MakeHooks()) {}

control::BackendTraits Fleet::traits() const {
  return own_ != nullptr ? own_->traits()
                         : control::BackendTraits{.name = "none", .shares_gpus = true};
}

void Fleet::Connect(EventSink sink) {
  sink_ = std::move(sink);
  for (auto& [name, record] : records_.all()) {
    if (record.join_micros() != 0) Add(record);
  }
  if (own_ != nullptr) {
    return own_->Connect([this](const internal::Event& event) { OnOwnEvent(event); });
  }
  internal::Event healthy;
  healthy.mutable_health();
  Enqueue(std::move(healthy));
}

void Fleet::Send(const internal::Command& command) {
  if (!Route(command) && own_ != nullptr) own_->Send(command);
}

void Fleet::Close(const Task& done) { own_ != nullptr ? own_->Close(done) : done(); }

std::string Fleet::Invite(const std::string& pool, const std::string& name, bool is_worker) {
  Erase(name);
  return records_.Invite(pool, name, is_worker);
}

void Fleet::Dismiss(const std::string& name) {
  attempts_.WithdrawUnsent(name, fmt::format("agent {} was removed", name));
  Peer* peer = Find(name);
  if (peer == nullptr || !attempts_.RunsLeasedWork(name)) return Erase(name);
  if (!peer->leaving()) peer->BeginLeaving();
}

std::vector<v1::Agent> Fleet::Agents() const {
  std::vector<v1::Agent> agents;
  agents.reserve(peers_.size());
  for (const auto& [name, peer] : peers_) {
    if (!peer.leaving()) agents.push_back(peer.Describe());
  }
  return agents;
}

Result<> Fleet::CheckPool(const std::string& pool) const {
  if (pools_.contains(pool)) return {};
  std::vector<std::string> names;
  names.reserve(pools_.size());
  for (const auto& [name, terms] : pools_) names.push_back(name);
  return Fail(ErrorCode::kRefused,
              "there is no pool \"{}\": add it to the server's config, or use {}", Tame(pool),
              Enumerate(names, "or"));
}

void Fleet::Accept(Pass pass, std::unique_ptr<Pipe> pipe) {
  const auto caller = callers_.emplace(callers_.end());
  const auto refuse = [this, caller](const Error& why) {
    caller->channel->Refuse(why);
    callers_.erase(caller);
  };
  caller->pass = std::move(pass);
  caller->channel = std::make_unique<ServerChannel>(loop_, std::move(pipe));
  caller->patience = loop_.After(
      kHelloPatience, [refuse] { refuse({ErrorCode::kUnavailable, "it did not say who it is"}); });
  const auto on_item = [this, caller, refuse](const wire::FromAgent::Item& item) {
    if (const Result<> greeted = Greet(*caller, item.hello()); !greeted) {
      return refuse(greeted.error());
    }
    callers_.erase(caller);
  };
  caller->channel->Listen({.on_item = on_item, .on_cut = refuse});
}

Peer::Hooks Fleet::MakeHooks() {
  return {
      .emit = std::bind_front(&Fleet::Enqueue, this),
      .on_linked = [this](Peer& peer) { attempts_.OnLinked(peer); },
      .on_event = std::bind_front(&Fleet::OnAgentEvent, this),
      .on_unlinked =
          [this](const Peer& peer) {
            attempts_.WithdrawUnsent(peer.name(),
                                     fmt::format("agent {} did not answer", peer.name()));
            errands_.OnUnlinked(peer);
          },
      .on_lease_over =
          [this](const Peer& peer) {
            attempts_.Lose(peer.name(), /*only_leased=*/true, kLeaseRanOut);
            EraseSoonIfDrained(peer);
          },
      .runs_leased_work =
          [this](const Peer& peer) { return attempts_.RunsLeasedWork(peer.name()); },
  };
}

Peer* Fleet::Find(const std::string& name) {
  const auto found = peers_.find(name);
  return found == peers_.end() ? nullptr : &found->second;
}

Peer& Fleet::Add(wire::AgentRecord& record) {
  return peers_.try_emplace(record.name(), loop_, record, records_, hooks_).first->second;
}

void Fleet::Erase(const std::string& name) {
  if (const auto entry = peers_.extract(name)) {
    Peer& peer = entry.mapped();
    peer.Unlink({kRemoved, "this agent was removed from the server"});
    attempts_.Lose(name, /*only_leased=*/false, kAgentRemoved);
    peer.Remove();
  }
  records_.Erase(name);
}

// Not at once, since the peer is the caller.
void Fleet::EraseSoonIfDrained(const Peer& peer) {
  if (!peer.leaving() || attempts_.RunsLeasedWork(peer.name())) return;
  loop_.Post([this, name = peer.name()] {
    if (const Peer* drained = Find(name); drained != nullptr && drained->leaving()) Erase(name);
  });
}

void Fleet::Configure(const v1::Config& config) {
  // The peers point into these until each has its new terms.
  const auto former = std::exchange(pools_, ToPoolTerms(config));
  for (auto& [name, peer] : peers_) Configure(peer);
}

void Fleet::Configure(Peer& peer) const {
  const auto pool = pools_.find(peer.pool());
  peer.Configure(pool == pools_.end() ? nullptr : &pool->second);
}

// False if the command is also, or only, for the server's own backend.
bool Fleet::Route(const internal::Command& command) {
  if (command.has_configure()) Configure(command.configure());
  if (command.has_upload_part()) errands_.SendUploadPart(command);
  if (command.has_inspect() && (!command.inspect().agent().empty() || own_ == nullptr)) {
    errands_.Inspect(command);
    return true;
  }
  if (!command.has_session()) return attempts_.Take(command);
  if (!command.session().has_open()) return errands_.TakeSessionCommand(command);
  const internal::SessionCommand::Open& open = command.session().open();
  const std::string agent = attempts_.AgentOf(open.key(), open.replica());
  if (!agent.empty()) errands_.OpenSession(agent, command);
  return !agent.empty();
}

Result<> Fleet::Greet(Caller& caller, const wire::Hello& hello) {
  if (hello.protocol() != kProtocol) {
    return Fail(
        ErrorCode::kRefused,
        "the agent, version {}, speaks link protocol {}, and the server, version {}, speaks "
        "{}: upgrade the older of the two",
        Tame(hello.version()), hello.protocol(), kVersion, kProtocol);
  }
  // So that the commit which the welcome waits for has all that an earlier link brought.
  Flush();
  BERTH_ASSIGN(wire::AgentRecord* const record, Identify(caller.pass, hello));
  const bool is_new = !peers_.contains(record->name());
  Peer& peer = Add(*record);
  if (is_new) Configure(peer);
  BERTH_TRY(peer.Admit(hello));

  std::string notice;
  const Peer* namesake = is_new && caller.pass.find_pool ? Find(hello.name()) : nullptr;
  if (namesake != nullptr && namesake != &peer && !namesake->linked() && !namesake->leaving()) {
    notice = fmt::format(
        "agent {1} joins beside {0}, which is not connected. If {0} was the same machine with "
        "another state folder, end what it left running, and then `berth agents remove {0}`",
        namesake->name(), peer.name());
    LogWarning("{}", notice);
  }
  peer.Link(std::move(caller.channel), hello, std::move(notice));
  return {};
}

Result<wire::AgentRecord*> Fleet::Identify(const Pass& pass, const wire::Hello& hello) {
  wire::AgentRecord* record = records_.FindByHash(pass.hash);
  if (record != nullptr && record->join_micros() != 0) return record;
  if (record == nullptr && !pass.find_pool) {
    return Fail(ErrorCode::kUnavailable, "the credential has just changed");
  }
  BERTH_ASSIGN(const std::string pool,
               record != nullptr ? Result<std::string>(record->site().pool()) : pass.find_pool());
  if (hello.secret().size() != kSecretLength || hello.secret().contains('_')) {
    return Invalid("an agent that joins must bring a secret of {} letters", kSecretLength);
  }
  // It joined before, and never heard the answer.
  if (wire::AgentRecord* known = records_.FindByHash(Sha256(hello.secret()))) return known;
  BERTH_TRY(CheckPool(pool));
  if (record == nullptr) BERTH_TRY(InField("name", schema::CheckName(hello.name())));
  if (own_ != nullptr && !own_->traits().runs_images && own_nodes_.empty()) {
    return Fail(ErrorCode::kUnavailable, "the server does not know its own machine's name yet");
  }
  const std::string name = record != nullptr ? record->name() : UnusedName(hello.name());
  if (pass.spend) BERTH_TRY(pass.spend(name));
  LogInfo("agent {} joins pool {}", name, pool);
  return &records_.Enrol(name, pool, hello, loop_.Now());
}

std::string Fleet::UnusedName(const std::string& wish) {
  constexpr size_t kLongestStem = 56;
  std::string name = wish;
  for (int number = 2; records_.Find(name) != nullptr || own_nodes_.contains(name); ++number) {
    name = fmt::format("{}-{}", wish.substr(0, kLongestStem), number);
  }
  return name;
}

Result<> Fleet::OnAgentEvent(Peer& peer, internal::Event& event) {
  if (SubjectOf(event) || event.has_withdrawn()) {
    attempts_.OnEvent(peer, event);
    EraseSoonIfDrained(peer);
  } else if (event.has_session()) {
    errands_.OnSessionEvent(peer, event);
  } else if (event.has_inspected()) {
    errands_.OnInspected(peer, event);
  } else if (event.has_upload_wanted()) {
    const internal::UploadPart& wanted = event.upload_wanted();
    if (!peer.leaving() && attempts_.Needs(peer.name(), wanted.upload())) {
      errands_.OnUploadWanted(peer, wanted);
    }
  } else {
    return Invalid("it sent an event that is not an agent's to send");
  }
  return {};
}

void Fleet::OnOwnEvent(const internal::Event& event) {
  if (event.has_node() && own_nodes_.insert(event.node().name()).second &&
      peers_.contains(event.node().name())) {
    LogError("node {0} has the name of an agent: rename the node, or `berth agents remove {0}`",
             event.node().name());
  }
  if (event.has_node_gone()) own_nodes_.erase(event.node_gone());
  // The agents on record come before the first.
  if (event.has_health()) Flush();
  sink_(event);
}

void Fleet::Enqueue(internal::Event event) {
  if (events_.empty()) loop_.Post([this] { Flush(); });
  events_.push_back(std::move(event));
}

void Fleet::Flush() {
  if (std::exchange(flushing_, true)) return;
  for (; !events_.empty(); events_.pop_front()) {
    const internal::Event& event = events_.front();
    if (event.has_withdrawn()) attempts_.OnWithdrawalHeard(event.withdrawn().key());
    sink_(event);
  }
  flushing_ = false;
}

}  // namespace berth::remote
