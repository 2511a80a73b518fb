#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::net {

// An IP address and port to listen on.
class TcpAddress {
 public:
  // Reads "127.0.0.1:8420", "[::1]:8420", "localhost:8420", and ":8420" for every IPv4 address.
  // It blocks while a name is resolved.
  static Result<TcpAddress> Parse(std::string_view text);
  // The address that `socket` is bound to.
  static Result<TcpAddress> Of(int socket);

  bool IsLoopback() const;
  // In numbers, as Parse reads it.
  std::string ToString() const;
  TcpAddress WithPort(uint16_t port) const;

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = sizeof(storage_);
};

}  // namespace berth::net
