#include "net/tcp_address.h"

#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace berth::net {

Result<TcpAddress> TcpAddress::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port = ParseNumber<uint16_t>(text.substr(colon + 1));
  std::string host(text.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (colon == std::string_view::npos || !port || (host.contains(':') && !bracketed)) {
    return Invalid("\"{}\" is not HOST:PORT, as in 127.0.0.1:8420 or [::1]:8420", text);
  }
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.empty()) host = "0.0.0.0";

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return Invalid("cannot find the address of {}: {}", host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  // Of a name's addresses, every client can reach the IPv4 one.
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;

  TcpAddress address;
  address.size_ = chosen->ai_addrlen;
  std::memcpy(&address.storage_, chosen->ai_addr, address.size_);
  return address.WithPort(*port);
}

Result<TcpAddress> TcpAddress::Of(int socket) {
  TcpAddress address;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage_), &address.size_) != 0) {
    return SystemError("read a socket's address");
  }
  return address;
}

bool TcpAddress::IsLoopback() const {
  if (storage_.ss_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(data())->sin6_addr);
  }
  const in_addr& host = reinterpret_cast<const sockaddr_in*>(data())->sin_addr;
  return ntohl(host.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

std::string TcpAddress::ToString() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(data(), size_, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return storage_.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host.data(), port.data())
                                        : fmt::format("{}:{}", host.data(), port.data());
}

TcpAddress TcpAddress::WithPort(uint16_t port) const {
  TcpAddress address = *this;
  if (storage_.ss_family == AF_INET6) {
    reinterpret_cast<sockaddr_in6*>(&address.storage_)->sin6_port = htons(port);
  } else {
    reinterpret_cast<sockaddr_in*>(&address.storage_)->sin_port = htons(port);
  }
  return address;
}

}  // namespace berth::net
