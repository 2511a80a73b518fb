#include "backends/remote/peer.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::remote {
namespace {

using internal::Event;
using std::chrono::seconds;

// An agent's output is not read while this much of it waits for the store.
constexpr size_t kMostUnsavedBytes = size_t{32} * 1024 * 1024;
constexpr size_t kUnsavedStep = kMostUnsavedBytes / 8;

wire::Terms Shorter(const wire::Terms& one, const wire::Terms& other) {
  wire::Terms terms;
  terms.set_lease_micros(std::min(one.lease_micros(), other.lease_micros()));
  terms.set_grace_micros(std::min(one.grace_micros(), other.grace_micros()));
  return terms;
}

}  // namespace

Peer::Peer(Loop& loop, wire::AgentRecord& record, AgentRecords& records, const Hooks& hooks)
    : loop_(loop),
      record_(record),
      records_(records),
      hooks_(hooks),
      site_(record, records, hooks.emit),
      terms_(std::make_shared<wire::Terms>(record.terms())) {
  // An earlier server may have renewed the lease just before it ended.
  AwaitLeaseEnd();
}

v1::Agent Peer::Describe() const {
  v1::Agent agent;
  agent.set_name(name());
  agent.set_pool(pool());
  agent.set_kind(ToLower(internal::Site::Kind_Name(record_.site().kind())));
  agent.set_connected(linked());
  agent.set_version(record_.version());
  *agent.mutable_join_time() = schema::ToTimestamp(Time(Duration(record_.join_micros())));
  if (heartbeat_time_) *agent.mutable_heartbeat_time() = schema::ToTimestamp(*heartbeat_time_);
  agent.set_nodes(figures_.nodes());
  agent.set_ready_nodes(figures_.ready_nodes());
  agent.set_gpus(static_cast<double>(figures_.gpu_milli()) / kMilli);
  agent.set_free_gpus(static_cast<double>(figures_.free_gpu_milli()) / kMilli);
  agent.set_running_jobs(figures_.running_jobs());
  agent.set_problem(site_.problem());
  return agent;
}

void Peer::Configure(const PoolTerms* terms) {
  pool_terms_ = terms;
  site_.SetPoolExists(terms != nullptr);
  if (link_) ReviseTerms();
  SendConfig();
}

Result<> Peer::Admit(const wire::Hello& hello) const {
  if (is_cluster() != (hello.site().kind() == internal::Site::CLUSTER)) {
    return Fail(ErrorCode::kRefused,
                "agent {} joined for a {}: start it with the flags that it had, or give it a new "
                "--state",
                name(), is_cluster() ? "cluster" : "machine");
  }
  // A twin would report the other's replicas as lost. A link that is dead soon falls silent.
  if (link_ && link_->instance != hello.instance()) {
    return Fail(ErrorCode::kUnavailable,
                "another process is connected as agent {}: if its state folder was copied, give "
                "this one an empty folder",
                name());
  }
  return {};
}

void Peer::Link(std::unique_ptr<ServerChannel> channel, const wire::Hello& hello,
                std::string notice) {
  Unlink({ErrorCode::kUnavailable, "it has connected again"});
  link_ = std::make_shared<Connection>();
  link_->channel = std::move(channel);
  link_->instance = hello.instance();
  link_->channel->Listen({.on_item = [this](wire::FromAgent::Item& item) { OnItem(item); },
                          .on_cut = [this](const Error& why) { Unlink(why); }});
  if (record_.version() != Tame(hello.version())) {
    record_.set_version(Tame(hello.version()));
    records_.Save(record_);
  }
  site_.Describe(hello.site());
  ReviseTerms();
  WhenDurable(link_, [this, sent = hello.sent_micros(), notice = std::move(notice)] {
    Welcome(sent, notice);
  });
}

void Peer::Unlink(const Error& why) {
  if (!link_) return;
  const bool was_linked = linked();
  // An agent that is still dialling would act on its removal at once, before that is durable.
  const bool too_soon = !was_linked && why.code == kRemoved;
  std::exchange(link_, nullptr)
      ->channel->Refuse(too_soon ? Error{ErrorCode::kUnavailable, why.message} : why);
  if (!was_linked) return;
  if (why.code != kRemoved)
    LogWarning("agent {} is not connected any more: {}", name(), why.message);
  site_.OnUnlinked();
  if (!lease_end_) AwaitLeaseEnd();
  hooks_.on_unlinked(*this);
}

void Peer::BeginLeaving() {
  record_.set_leaving(true);
  records_.Save(record_);
  site_.Report();
  if (!lease_end_) AwaitLeaseEnd();
  if (linked()) WhenDurable(link_, [this] { hooks_.on_linked(*this); });
}

void Peer::Send(internal::Command command) {
  if (!linked()) return;
  wire::ToAgent::Item item;
  *item.mutable_command() = std::move(command);
  link_->channel->Send(std::move(item));
}

void Peer::Confirm(Task task) {
  if (!linked()) return;
  link_->probes.emplace_back(++link_->last_probe, std::move(task));
  wire::ToAgent::Item item;
  item.set_probe(link_->last_probe);
  link_->channel->Send(std::move(item));
}

void Peer::Welcome(int64_t sent_micros, const std::string& notice) {
  LogInfo("agent {} of pool {} is connected", name(), pool());
  link_->welcomed = true;
  wire::ToAgent::Item item;
  wire::Welcome& welcome = *item.mutable_welcome();
  welcome.set_name(name());
  welcome.set_pool(pool());
  welcome.set_install_id(records_.install_id());
  welcome.set_time_micros(loop_.Now().time_since_epoch().count());
  welcome.set_notice(notice);
  link_->channel->SendFirst(std::move(item));
  Grant(sent_micros);
  site_.OnLinked();
  SendConfig();
  hooks_.on_linked(*this);
  internal::Command sweep;
  sweep.mutable_sweep();
  Send(std::move(sweep));
}

void Peer::SendConfig() {
  if (!linked() || leaving() || !is_cluster() || pool_terms_ == nullptr) return;
  internal::Command command;
  *command.mutable_configure() = pool_terms_->for_clusters;
  Send(std::move(command));
}

void Peer::OnItem(wire::FromAgent::Item& item) {
  if (!linked() || item.has_hello()) return Unlink({ErrorCode::kInvalid, "it spoke out of turn"});
  if (item.has_heartbeat()) return OnHeartbeat(item.heartbeat());
  if (const Result<> taken = OnEvent(*item.mutable_event()); !taken) Unlink(taken.error());
}

void Peer::OnHeartbeat(const wire::Heartbeat& heartbeat) {
  if (heartbeat.has_figures()) {
    heartbeat_time_ = loop_.Now();
    figures_ = heartbeat.figures();
  }
  ReviseTerms();
  Grant(heartbeat.sent_micros());
  auto& probes = link_->probes;
  while (!probes.empty() && probes.front().first <= heartbeat.probe()) {
    const Task task = std::move(probes.front().second);
    probes.pop_front();
    task();
  }
}

Result<> Peer::OnEvent(Event& event) {
  switch (event.kind_case()) {
    case Event::kSite:
    case Event::kNode:
    case Event::kNodeGone:
    case Event::kOccupant:
    case Event::kOccupantGone:
    case Event::kHealth: return site_.Take(event);
    default:
      if (event.has_output()) CountOutput(event.ByteSizeLong());
      return hooks_.on_event(*this, event);
  }
}

// A backend bounds its unsaved output by itself, but an agent is not taken at its word.
void Peer::CountOutput(size_t bytes) {
  link_->unsaved_bytes += bytes;
  link_->unawaited_bytes += bytes;
  if (link_->unawaited_bytes < kUnsavedStep) return;
  link_->channel->Hold(link_->unsaved_bytes > kMostUnsavedBytes);
  WhenDurable(link_, [this, saved = std::exchange(link_->unawaited_bytes, 0)] {
    link_->unsaved_bytes -= saved;
    link_->channel->Hold(link_->unsaved_bytes > kMostUnsavedBytes);
  });
}

// Counting beats, and not time, keeps a server that was itself held up from blaming its agents.
void Peer::AwaitBeat() {
  link_->next_beat = loop_.After(link_->beat_interval, [this] {
    link_->silent_beats = link_->channel->TakeSignOfLife() ? 0 : link_->silent_beats + 1;
    if (link_->silent_beats < kSilentBeats) return AwaitBeat();
    Unlink({ErrorCode::kUnavailable,
            fmt::format("the server heard nothing of it for {}",
                        FormatDuration(kSilentBeats * link_->beat_interval))});
  });
}

void Peer::ReviseTerms() {
  wire::Terms wanted = pool_terms_ == nullptr ? wire::Terms() : pool_terms_->lease;
  const wire::Terms& recorded = record_.terms();
  const auto is_recorded = [&] {
    return wanted.lease_micros() == recorded.lease_micros() &&
           wanted.grace_micros() == recorded.grace_micros();
  };
  if (!is_recorded() && hooks_.runs_leased_work(*this)) {
    // What runs keeps at least the terms under which it began.
    wanted.set_lease_micros(std::max(wanted.lease_micros(), recorded.lease_micros()));
    wanted.set_grace_micros(std::max(wanted.grace_micros(), recorded.grace_micros()));
  }
  if (is_recorded()) return;
  *record_.mutable_terms() = wanted;
  records_.Save(record_);
  *terms_ = Shorter(*terms_, wanted);
  WhenDurable(terms_, [this, wanted] { *terms_ = Shorter(wanted, record_.terms()); });
}

void Peer::Grant(int64_t sent_micros) {
  wire::ToAgent::Item item;
  if (!leaving()) {
    item.mutable_grant()->set_sent_micros(sent_micros);
    *item.mutable_grant()->mutable_terms() = *terms_;
    AwaitLeaseEnd();
  }
  link_->channel->SendFirst(std::move(item));
  const Duration interval = BeatInterval(*terms_);
  if (std::exchange(link_->beat_interval, interval) != interval) AwaitBeat();
}

// The agent counts from when it sent its heartbeat, which was before now. The margin is for clocks
// that run at different rates, and for the time that killing takes, above all through a kubelet.
void Peer::AwaitLeaseEnd() {
  const Duration term(terms_->lease_micros() + terms_->grace_micros());
  const Duration margin = term / 20 + (is_cluster() ? kKubeletMargin : Duration(seconds(1)));
  lease_end_ = loop_.After(term + margin, [this] {
    lease_end_.reset();
    // Its welcome would call replicas ended before that is durable. After a crash the agent would
    // then be asked about replicas that it never took up.
    if (!linked() && hooks_.runs_leased_work(*this)) {
      Unlink({ErrorCode::kUnavailable, "its lease has just run out"});
    }
    hooks_.on_lease_over(*this);
  });
}

void Peer::WhenDurable(const std::weak_ptr<void>& owner, Task task) {
  records_.journal()->WhenDurable([owner, task = std::move(task)] {
    if (!owner.expired()) task();
  });
}

}  // namespace berth::remote
