#pragma once

// Sockets that accept connections, and one interface to every kind of connection.

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "net/event_loop.h"
#include "net/tcp_address.h"
#include "net/tls_identity.h"

namespace berth::net {

struct Peer {
  // Known only on a Unix socket.
  std::optional<uint32_t> uid;
  // An IP address in numbers; empty on a Unix socket.
  std::string address;
  uint16_t port = 0;
};

// A connection over a Unix socket, TCP or TLS. One read and one write may be under way at a time.
// Their callbacks come later, on the loop; the stream and the bytes must last until then.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // `done` gets 0 when the peer has left or the stream is broken.
  virtual void Read(std::span<char> into, std::function<void(size_t)> done) = 0;
  virtual void Write(std::string_view bytes, std::function<void(bool written)> done) = 0;
  // The peer reads an end; this side can still read.
  virtual void FinishWriting() = 0;
  // Fails the read and the write that are under way.
  virtual void Close() = 0;
  virtual const Peer& peer() const = 0;
};

// Replaces whatever is at `path`.
Result<Fd> ListenOnUnixSocket(const std::string& path, mode_t mode);
Result<Fd> ListenOnTcp(const TcpAddress& address);

// Hands each connection to `accepted` until the subscription is dropped, which closes `listener`.
// While descriptors are short, connections wait in the kernel's queue.
[[nodiscard]] Subscription AcceptSockets(EventLoop& loop, Fd listener,
                                         std::function<void(Fd, const Peer&)> accepted);
// The same, with each as a stream.
[[nodiscard]] Subscription Accept(EventLoop& loop, Fd listener,
                                  const std::optional<TlsIdentity>& tls,
                                  std::function<void(std::unique_ptr<ByteStream>)> accepted);

}  // namespace berth::net
