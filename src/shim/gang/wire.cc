#include "shim/gang/wire.h"

// The interfaces that replace these would bring megabytes of libcrypto along.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "shim/codec.h"
#include "shim/gang/address.h"

namespace berth::shim {
namespace {

constexpr std::string_view kGreeting = "berth gang 1\n";
constexpr size_t kDigestBytes = SHA256_DIGEST_LENGTH;
constexpr size_t kNonceBytes = 32;
constexpr uint32_t kMostPacketBytes = 64 << 20;
constexpr size_t kWireReadBytes = 128 << 10;
constexpr std::chrono::seconds kStrangerPatience(20);
constexpr std::chrono::milliseconds kRedialPause(50);

struct PacketHead {
  static constexpr size_t kBytes = 9;

  Packet::Kind kind = Packet::Kind::kDone;
  uint32_t number = 0;
  uint32_t bytes = 0;

  static void Fields(auto& coder, auto& self) { coder(self.kind, self.number, self.bytes); }
};

std::string Digest(std::string_view first, std::initializer_list<std::string_view> rest) {
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, first.data(), first.size());
  for (const std::string_view part : rest) SHA256_Update(&state, part.data(), part.size());
  std::string digest(kDigestBytes, '\0');
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &state);
  return digest;
}

// In constant time.
bool SameDigest(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

std::string Nonce() {
  std::string nonce(kNonceBytes, '\0');
  if (getrandom(nonce.data(), nonce.size(), 0) != std::ssize(nonce)) std::abort();
  return nonce;
}

}  // namespace

std::string Hmac(std::string_view key, std::initializer_list<std::string_view> parts) {
  std::string inner = key.size() > SHA256_CBLOCK ? Digest(key, {}) : std::string(key);
  inner.resize(SHA256_CBLOCK);
  std::string outer = inner;
  for (char& byte : inner) byte ^= 0x36;
  for (char& byte : outer) byte ^= 0x5c;
  return Digest(outer, {Digest(inner, parts)});
}

Wire::Wire(Descriptor socket, Side side, const Card& card, uint32_t rank)
    : socket_(std::move(socket)),
      side_(side),
      card_(&card),
      rank_(rank),
      deadline_(Steady::now() + kStrangerPatience) {
  if (side != Side::kListener) return;
  nonces_ = Nonce();
  outgoing_ = Cat({kGreeting, nonces_});
  Flush();
}

Wire::Wire(std::string address, uint32_t port, const Card& card, uint32_t rank,
           Steady::duration patience)
    : side_(Side::kCaller),
      card_(&card),
      rank_(rank),
      address_(std::move(address)),
      port_(port),
      deadline_(Steady::now() + patience),
      redial_time_(Steady::now()) {}

std::string Wire::Proof(std::string_view purpose) const {
  return Hmac(card_->secret, {purpose, nonces_, Decimal(rank_), " ", card_->role});
}

std::string Wire::Seal(Side sender, uint64_t place, std::string_view packet) const {
  return Hmac(key_, {Pack(sender), Pack(place), packet});
}

void Wire::Send(Packet::Kind kind, uint32_t number, std::string_view data) {
  if (closed()) return;
  if (!trusted()) return early_.push_back({kind, number, std::string(data)});
  const std::string packet =
      Cat({Pack(PacketHead{kind, number, static_cast<uint32_t>(data.size())}), data});
  outgoing_ += packet;
  outgoing_ += Seal(side_, sent_++, packet);
}

std::optional<Packet> Wire::Receive() {
  if (!trusted() || incoming_.size() < PacketHead::kBytes) return std::nullopt;
  const std::string_view bytes = incoming_;
  const PacketHead head = *Unpacked<PacketHead>(bytes.substr(0, PacketHead::kBytes));
  const size_t size = PacketHead::kBytes + head.bytes;
  if (head.bytes <= kMostPacketBytes && bytes.size() < size + kDigestBytes) return std::nullopt;
  const Side peer = side_ == Side::kCaller ? Side::kListener : Side::kCaller;
  if (head.bytes > kMostPacketBytes ||
      !SameDigest(bytes.substr(size, kDigestBytes),
                  Seal(peer, received_++, bytes.substr(0, size)))) {
    incoming_.clear();
    Drop();
    return std::nullopt;
  }
  Packet packet{head.kind, head.number, incoming_.substr(PacketHead::kBytes, head.bytes)};
  incoming_.erase(0, size + kDigestBytes);
  return packet;
}

void Wire::Watch(Interests& interests) const {
  interests.Add(socket_.get(), outgoing_.empty() ? POLLIN : POLLIN | POLLOUT);
  if (!trusted() && !closed()) interests.WakeAt(std::min(deadline_, redial_time_));
}

void Wire::Pump(const Interests& interests) {
  if (Steady::now() >= redial_time_) {
    redial_time_ = Steady::time_point::max();
    socket_ = ConnectTo(address_, port_, SOCK_STREAM);
    if (!socket_) Drop();
  } else if (interests.Ready(socket_.get())) {
    Read();
  }
  if (socket_ && !trusted() && Steady::now() >= deadline_) Drop();
  Flush();
}

std::optional<Packet> Wire::Await() {
  for (;;) {
    if (auto packet = Receive()) return packet;
    if (closed()) return std::nullopt;
    Interests interests;
    Watch(interests);
    interests.Wait();
    Pump(interests);
  }
}

void Wire::Read() {
  // A stranger gets no more read than one message of the greeting.
  const size_t awaited = side_ == Side::kListener ? kNonceBytes + kDigestBytes
                         : nonces_.empty()        ? kGreeting.size() + kNonceBytes
                                                  : kDigestBytes;
  const size_t had = incoming_.size();
  incoming_.resize(trusted() ? had + kWireReadBytes : awaited);
  const ssize_t size = recv(socket_.get(), &incoming_[had], incoming_.size() - had, 0);
  const bool ended = size == 0 || (size < 0 && errno != EAGAIN);
  incoming_.resize(had + std::max<ssize_t>(size, 0));
  if (ended) return Drop();
  if (!trusted() && incoming_.size() == awaited) Greet();
}

void Wire::Greet() {
  const std::string heard = std::exchange(incoming_, "");
  if (side_ == Side::kListener) {
    nonces_ += heard.substr(0, kNonceBytes);
    if (!SameDigest(heard.substr(kNonceBytes), Proof("c"))) return Drop();
    outgoing_ += Proof("l");
  } else if (nonces_.empty()) {
    if (!heard.starts_with(kGreeting)) return Drop();
    nonces_ = heard.substr(kGreeting.size()) + Nonce();
    outgoing_ = nonces_.substr(kNonceBytes) + Proof("c");
    return;
  } else if (!SameDigest(heard, Proof("l"))) {
    return Drop();
  }
  key_ = Proof("k");
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  for (const Packet& packet : std::exchange(early_, {})) {
    Send(packet.kind, packet.number, packet.data);
  }
}

void Wire::Flush() {
  if (!socket_ || outgoing_.empty()) return;
  const ssize_t size = send(socket_.get(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL);
  // What the peer sent before it left is still to be read, and then comes the end.
  if (size < 0 && errno != EAGAIN) outgoing_.clear();
  if (size > 0) outgoing_.erase(0, size);
}

void Wire::Drop() {
  socket_ = {};
  outgoing_.clear();
  if (trusted() || address_.empty() || Steady::now() >= deadline_) return;
  nonces_.clear();
  incoming_.clear();
  redial_time_ = Steady::now() + kRedialPause;
}

}  // namespace berth::shim
