#include "net/connection_room.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace berth::net {

std::unique_ptr<ConnectionRoom::Seat> ConnectionRoom::Enter(const std::string& peer, Task evict) {
  if (seated_ >= std::max(limit_, in_use_) + kSpareSeats) EvictOne();
  return std::make_unique<Seat>(*this, peer, std::move(evict));
}

void ConnectionRoom::EvictOne() {
  const auto greediest = std::ranges::max_element(
      peers_, {}, [](const SeatsByPeer::value_type& peer) { return peer.second.unused.size(); });
  if (const Time now = WallClock(); now >= next_warning_) {
    next_warning_ = now + std::chrono::minutes(1);
    LogWarning("{} connections are open, so unused ones are closed, first of the {} from {}",
               seated_, greediest->second.unused.size(), greediest->first);
  }
  Seat& seat = *greediest->second.unused.front();
  seat.Leave();
  std::exchange(seat.evict_, nullptr)();
}

ConnectionRoom::Seat::Seat(ConnectionRoom& room, const std::string& peer, Task evict)
    : room_(&room),
      peer_(room.peers_.try_emplace(peer).first),
      place_(peer_->second.unused.insert(peer_->second.unused.end(), this)),
      evict_(std::move(evict)) {
  ++room.seated_;
}

Result<> ConnectionRoom::Seat::Use(bool always) {
  if (room_ == nullptr) return Fail(ErrorCode::kUnavailable, "the connection was closed");
  if (uses_ == 0) {
    if (room_->in_use_ >= room_->limit_ && !always) {
      Error full = Fail(ErrorCode::kExhausted,
                        "the server has {} connections in use, which is its limit: try again, or "
                        "ask an operator to raise limits.connections{}",
                        room_->limit_,
                        AffordableConnections(room_->limit_ + 1) > room_->limit_
                            ? ""
                            : " and the server's limit on open files")
                       .error();
      full.retry_after_seconds = 1;
      return std::unexpected(std::move(full));
    }
    ++room_->in_use_;
    peer_->second.in_use.splice(peer_->second.in_use.end(), peer_->second.unused, place_);
  }
  ++uses_;
  return {};
}

void ConnectionRoom::Seat::EndUse() {
  if (room_ == nullptr || --uses_ > 0) return;
  --room_->in_use_;
  peer_->second.unused.splice(peer_->second.unused.end(), peer_->second.in_use, place_);
}

void ConnectionRoom::Seat::Leave() {
  if (room_ == nullptr) return;
  Seats& peer = peer_->second;
  (uses_ > 0 ? peer.in_use : peer.unused).erase(place_);
  if (uses_ > 0) --room_->in_use_;
  --room_->seated_;
  if (peer.in_use.empty() && peer.unused.empty()) room_->peers_.erase(peer_);
  room_ = nullptr;
}

size_t AffordableConnections(size_t wanted) {
  // There are three listeners, and a gRPC connection takes two descriptors: half of them in all.
  constexpr size_t kDescriptorsPerSeat = 8;
  constexpr size_t kFewest = 128;
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
  return std::min(wanted, std::max<size_t>(files.rlim_cur / kDescriptorsPerSeat, kFewest));
}

}  // namespace berth::net
