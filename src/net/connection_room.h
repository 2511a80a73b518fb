#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "base/loop.h"
#include "base/result.h"

namespace berth::net {

// Shares out one listener's connections. Only so many may be in use at once. One that is not in use
// (it is idle, or its client is slow to send a request or to take a finished reply) holds its seat
// only until another needs it, so whoever merely holds connections open keeps nobody out.
class ConnectionRoom {
 public:
  // Seats beyond the limit, so that a client of a full server can still be told so.
  static constexpr size_t kSpareSeats = 64;
  static constexpr size_t kUsualLimit = 10'000;

  class Seat;

  // Connections that are in use stay, even if there are now too many.
  void SetLimit(size_t limit) { limit_ = limit; }

  // If the room is full, this first evicts the longest unused connection of the peer that has most
  // of those. `evict` must close its connection. The room must outlast the seat.
  [[nodiscard]] std::unique_ptr<Seat> Enter(const std::string& peer, Task evict);

 private:
  struct Seats {
    // Longest unused first.
    std::list<Seat*> unused;
    std::list<Seat*> in_use;
  };
  using SeatsByPeer = std::map<std::string, Seats>;

  void EvictOne();

  size_t limit_ = kUsualLimit;
  SeatsByPeer peers_;
  size_t seated_ = 0;
  size_t in_use_ = 0;
  Time next_warning_;
};

class ConnectionRoom::Seat {
 public:
  Seat(ConnectionRoom& room, const std::string& peer, Task evict);
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat() { Leave(); }

  // Begins one use, of which there may be several at once. Past the limit it fails, unless
  // `always`.
  Result<> Use(bool always = false);
  void EndUse();

 private:
  friend ConnectionRoom;

  void Leave();

  // Null once it has left.
  ConnectionRoom* room_;
  SeatsByPeer::iterator peer_;
  std::list<Seat*>::iterator place_;
  Task evict_;
  size_t uses_ = 0;
};

// `wanted`, or less if connections would then take the descriptors that jobs and the store need.
size_t AffordableConnections(size_t wanted);

}  // namespace berth::net
