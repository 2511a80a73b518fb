#include "shim/gang/steward.h"

#include <utility>

#include "shim/codec.h"
#include "shim/slurm/naming.h"

namespace berth::shim {

Steward::Steward(const Briefing& briefing)
    : briefing_(briefing),
      members_(briefing.card.replicas()),
      missing_(members_.size() - 1),
      ledger_(members_.size(), CpusOnNode(briefing.card), briefing.card.gpus) {
  members_[0].port = briefing.card.port;
  members_[0].hostname = OwnHostname();
}

void Steward::Admit(Wire wire, const Packet& first) {
  if (first.kind == Packet::Kind::kWish) {
    std::optional<Wish> wish = Unpacked<Wish>(first.data);
    if (wish) Serve(claims_.emplace_back(Claim{std::move(wire), *std::move(wish)}));
    return;
  }
  std::optional<Seat> seat = Unpacked<Seat>(first.data);
  if (!seat || seat->rank >= members_.size() || seat->port == 0) return;
  Seat& member = members_[seat->rank];
  if (member.port == 0) --missing_;
  member = *std::move(seat);
  joined_.push_back(std::move(wire));
}

void Steward::Serve(Claim& claim) {
  if (claim.grant) return;
  claim.grant = ledger_.Take(claim.wish);
  if (!claim.grant) return;
  for (Seat& seat : claim.grant->seats) {
    seat.address = members_[seat.rank].address;
    seat.port = members_[seat.rank].port;
  }
  claim.wire.Send(Packet::Kind::kGrant, 0, Pack(*claim.grant));
}

void Steward::Watch(Interests& interests) const {
  for (const Wire& wire : joined_) {
    if (wire.backlog() > 0) wire.Watch(interests);
  }
  for (const Claim& claim : claims_) claim.wire.Watch(interests);
}

void Steward::Pump(const Interests& interests) {
  for (Wire& wire : joined_) wire.Pump(interests);
  for (Claim& claim : claims_) claim.wire.Pump(interests);
  const size_t ended = claims_.remove_if([this](const Claim& claim) {
    if (claim.wire.closed() && claim.grant) ledger_.Release(claim.wish, *claim.grant);
    return claim.wire.closed();
  });
  if (ended == 0) return;
  for (Claim& claim : claims_) Serve(claim);
}

Words Steward::Missing() const {
  Words names;
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    if (members_[rank].port == 0) names.push_back(briefing_.names[rank]);
  }
  return names;
}

Words Steward::ShareHostnames() {
  Words hostnames;
  for (const Seat& member : members_) hostnames.push_back(member.hostname);
  const std::string lines = Joined(hostnames, "\n");
  for (Wire& wire : joined_) wire.Send(Packet::Kind::kJoin, 0, lines);
  return hostnames;
}

void Steward::SignalSteps(uint32_t signal) {
  for (Claim& claim : claims_) {
    if (claim.grant && claim.wish.numbered) claim.wire.Send(Packet::Kind::kSignal, signal);
  }
}

void Steward::StopOthers() {
  for (Wire& wire : joined_) wire.Send(Packet::Kind::kStop);
}

}  // namespace berth::shim
