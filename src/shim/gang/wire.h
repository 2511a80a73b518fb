#pragma once

// A connection between two processes of one gang.
//
// The listener greets with a random number. The caller answers with one of its own and an
// HMAC-SHA-256 of both, of the role and of the rank that it means to reach, keyed with the
// attempt's secret, and the listener then proves itself alike. Every packet ends with an HMAC under
// a key of this one connection, which also covers its direction and its place. So the secret is
// never sent, and nothing can be replayed, redirected or changed. Nothing is encrypted.

#include <chrono>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "shim/card.h"
#include "shim/descriptor.h"
#include "shim/streams.h"

namespace berth::shim {

using Steady = std::chrono::steady_clock;

std::string Hmac(std::string_view key, std::initializer_list<std::string_view> parts);

struct Packet {
  enum class Kind : char {
    // To replica 0, from another: a Seat. It is answered only by kJoin, with all replicas'
    // hostnames, and by kStop, which ends its tasks.
    kJoin,
    kStop,
    // To replica 0: a Wish. The Grant holds for as long as the connection does.
    kWish,
    kGrant,
    // To replica 0, which answers with kDone.
    kRequeue,
    kCancel,
    // The same, with a signal as `number`. The steps' sruns get it from there as kSignal.
    kSignalScript,
    kSignalSteps,
    // To any replica: a StepOrder. Then `number` is a signal, or for the others a task.
    kOrder,
    kSignal,
    // For the tasks that read it. Empty at its end. Each is answered by kTaken.
    kInput,
    kTaken,
    kOut,
    kErr,
    // In both directions.
    kPmi,
    // The status from waitpid, in decimal.
    kExit,
    kDone,
  };

  Kind kind = Kind::kDone;
  uint32_t number = 0;
  std::string data;
};

class Wire {
 public:
  enum class Side : char { kCaller = 'c', kListener = 'l' };

  // `socket` is non-blocking. `rank` is the listener's. `card` outlives this.
  Wire(Descriptor socket, Side side, const Card& card, uint32_t rank);
  // Calls again and again until it is trusted, or `patience` is over.
  Wire(std::string address, uint32_t port, const Card& card, uint32_t rank,
       Steady::duration patience);

  // It waits here until the peer is trusted.
  void Send(Packet::Kind kind, uint32_t number = 0, std::string_view data = "");
  // Call it after Pump, until it gives nothing.
  std::optional<Packet> Receive();

  void Watch(Interests& interests) const;
  void Pump(const Interests& interests);
  // Waits for the next packet, or the end.
  std::optional<Packet> Await();

  bool trusted() const { return !key_.empty(); }
  // For good. Packets that came before may still be there.
  bool closed() const { return !socket_ && redial_time_ == Steady::time_point::max(); }
  size_t backlog() const { return outgoing_.size(); }
  int fd() const { return socket_.get(); }

 private:
  std::string Proof(std::string_view purpose) const;
  std::string Seal(Side sender, uint64_t place, std::string_view packet) const;
  void Greet();
  void Read();
  void Flush();
  void Drop();

  Descriptor socket_;
  Side side_;
  const Card* card_;
  uint32_t rank_;
  std::string address_;
  uint32_t port_ = 0;
  // Until then the peer may go unproven.
  Steady::time_point deadline_;
  Steady::time_point redial_time_ = Steady::time_point::max();

  // The listener's, then the caller's.
  std::string nonces_;
  std::string key_;
  std::string incoming_;
  std::string outgoing_;
  std::list<Packet> early_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
};

}  // namespace berth::shim
