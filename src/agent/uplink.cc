#include "agent/uplink.h"

#include "base/log.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/version.h"

namespace berth::agent {
namespace {

namespace wire = remote::wire;
using std::chrono::seconds;

constexpr size_t kInstanceLength = 16;
constexpr Duration kFirstPause = std::chrono::milliseconds(100);
constexpr Duration kLongestPause = seconds(10);
constexpr Duration kLongestPauseInTakeover = seconds(1);
constexpr size_t kMostComplaintsKept = 100;
constexpr int kMostDoublings = 7;
constexpr Duration kLeastDialPatience = seconds(3);

// One string that is not UTF-8 would make a frame unreadable, on this link and on each later one.
void MakeTextReadable(google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const Field*> fields;
  access.ListFields(message, &fields);
  for (const Field* field : fields) {
    const bool is_list = field->is_repeated();
    const int count = is_list ? access.FieldSize(message, field) : 1;
    for (int i = 0; i < count && field->type() == Field::TYPE_MESSAGE; ++i) {
      MakeTextReadable(is_list ? *access.MutableRepeatedMessage(&message, field, i)
                               : *access.MutableMessage(&message, field));
    }
    for (int i = 0; i < count && field->type() == Field::TYPE_STRING; ++i) {
      const std::string text =
          is_list ? access.GetRepeatedString(message, field, i) : access.GetString(message, field);
      if (IsUtf8(text)) continue;
      is_list ? access.SetRepeatedString(&message, field, i, Printable(text))
              : access.SetString(&message, field, Printable(text));
    }
  }
}

}  // namespace

Uplink::Uplink(Loop& loop, Dialer& dialer, Membership& membership, BootClock boot_clock,
               Hooks hooks)
    : loop_(loop),
      dialer_(dialer),
      membership_(membership),
      boot_clock_(std::move(boot_clock)),
      hooks_(std::move(hooks)),
      instance_(RandomText(kInstanceLength)),
      random_(std::hash<std::string>()(membership.name()) + boot_clock_().count()) {}

void Uplink::Report(internal::Event event) {
  if (!linked_) return;
  MakeTextReadable(event);
  wire::FromAgent::Item item;
  *item.mutable_event() = std::move(event);
  channel_->Send(std::move(item));
}

void Uplink::Beat() {
  if (!linked_) return;
  wire::Heartbeat heartbeat;
  *heartbeat.mutable_figures() = hooks_.count();
  SendHeartbeat(std::move(heartbeat));
}

void Uplink::Redial() {
  Result<std::vector<Membership::Way>> ways = membership_.Ways();
  if (!ways) return hooks_.on_refused(ways.error());
  ways_ = *std::move(ways);
  first_refusal_.reset();
  Dial();
}

void Uplink::Dial() {
  channel_ = std::make_unique<remote::AgentChannel>(loop_, dialer_.Dial(ways_.front().bearer));
  channel_->Listen({.on_item = [this](wire::ToAgent::Item& item) { OnItem(item); },
                    .on_cut = [this](const Error& why) { OnCut(why); }});
  wire::FromAgent::Item item;
  wire::Hello& hello = *item.mutable_hello();
  hello.set_protocol(remote::kProtocol);
  hello.set_version(std::string(kVersion));
  hello.set_instance(instance_);
  hello.set_secret(ways_.front().secret);
  hello.set_sent_micros(boot_clock_().count());
  hooks_.introduce(hello);
  MakeTextReadable(hello);
  channel_->Send(std::move(item));
  // It grows with each timeout, so that a slow way to the server is not given up for ever.
  const Duration patience = kLeastDialPatience + seconds(2 * timeouts_);
  timer_ = loop_.After(patience, [this, patience] {
    timeouts_ = std::min(timeouts_ + 1, kMostDoublings);
    OnCut({ErrorCode::kUnavailable, "no answer within " + FormatDuration(patience)});
  });
}

void Uplink::OnItem(wire::ToAgent::Item& item) {
  if (item.has_welcome() == linked_) {
    return OnCut({ErrorCode::kUnavailable, "the server spoke out of turn"});
  }
  if (item.has_welcome()) OnWelcome(item.welcome());
  if (item.has_grant()) OnGrant(item.grant());
  if (item.has_command()) hooks_.on_command(*item.mutable_command());
  if (item.has_probe()) {
    wire::Heartbeat heartbeat;
    heartbeat.set_probe(item.probe());
    SendHeartbeat(std::move(heartbeat));
  }
}

void Uplink::OnWelcome(const wire::Welcome& welcome) {
  if (const Result<> kept = membership_.OnWelcome(ways_.front(), welcome); !kept) {
    return OnCut({ErrorCode::kUnavailable, kept.error().message});
  }
  LogInfo("connected as agent {} of pool {}", welcome.name(), welcome.pool());
  if (!welcome.notice().empty()) LogWarning("{}", welcome.notice());
  linked_ = true;
  silent_beats_ = 0;
  complaints_.clear();
  tried_in_round_ = 0;
  AwaitBeat();
  hooks_.on_linked(welcome);
}

void Uplink::OnGrant(const wire::Grant& grant) {
  const wire::Terms former = std::exchange(terms_, grant.terms());
  if (remote::BeatInterval(former) != remote::BeatInterval(terms_)) AwaitBeat();
  internal::Command command;
  command.mutable_lease()->set_end_boot_micros(grant.sent_micros() + terms_.lease_micros() +
                                               terms_.grace_micros());
  hooks_.on_command(command);
}

void Uplink::SendHeartbeat(wire::Heartbeat heartbeat) {
  heartbeat.set_sent_micros(boot_clock_().count());
  wire::FromAgent::Item item;
  *item.mutable_heartbeat() = std::move(heartbeat);
  channel_->SendFirst(std::move(item));
}

void Uplink::AwaitBeat() {
  const Duration interval = remote::BeatInterval(terms_);
  timer_ = loop_.After(interval, [this, interval] {
    silent_beats_ = channel_->TakeSignOfLife() ? 0 : silent_beats_ + 1;
    if (silent_beats_ >= remote::kSilentBeats) {
      return OnCut({ErrorCode::kUnavailable,
                    "it was silent for " + FormatDuration(remote::kSilentBeats * interval)});
    }
    // Only a link that lasts ends the backing off.
    failures_ = timeouts_ = 0;
    Beat();
    AwaitBeat();
  });
}

void Uplink::OnCut(Error why) {
  channel_.reset();
  timer_.reset();
  const bool was_linked = std::exchange(linked_, false);
  if (was_linked) hooks_.on_unlinked();
  if (!was_linked && why.code != ErrorCode::kUnavailable) {
    if (!first_refusal_) first_refusal_ = why;
    ways_.erase(ways_.begin());
    if (!ways_.empty()) return Dial();
    why = membership_.Explain(*first_refusal_);
    // One that has joined goes on supervising its work, since the right server may come back.
    if (!membership_.has_joined() || why.code == remote::kRemoved) return hooks_.on_refused(why);
  }
  // The next dial finds out what follows from a removal.
  if (why.code != remote::kRemoved && complaints_.insert(why.message).second) {
    if (complaints_.size() > kMostComplaintsKept) complaints_.clear();
    LogWarning("no link to the server: {}; trying again, while any jobs go on", why.message);
  }
  dialer_.MoveOn();
  tried_in_round_ = (tried_in_round_ + 1) % dialer_.server_count();
  timer_ = loop_.After(tried_in_round_ == 0 ? NextPause() : Duration::zero(), [this] { Redial(); });
}

Duration Uplink::NextPause() {
  Duration limit = std::min(kFirstPause * (1 << failures_), kLongestPause);
  failures_ = std::min(failures_ + 1, kMostDoublings);
  if (dialer_.server_count() > 1) limit = std::min(limit, kLongestPauseInTakeover);
  // Several tries fit into what is left of a lease.
  if (terms_.lease_micros() > 0) {
    limit = std::min(limit, std::max(Duration(terms_.lease_micros()) / 8, kFirstPause));
  }
  return Duration(std::uniform_int_distribution(limit.count() / 2, limit.count())(random_));
}

}  // namespace berth::agent
