#pragma once

// Sockets and names. getaddrinfo would load the image's libraries, which a static program cannot.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shim/descriptor.h"

namespace berth::shim {

bool IsNumericAddress(const std::string& host);
// The numeric address of `host`, from /etc/hosts or from DNS. It can block for seconds.
std::optional<std::string> Resolve(const std::string& host);

// These two are the parts of that which read others' bytes.
std::optional<std::string> FindInHosts(std::string_view hosts, std::string_view name);
std::optional<std::string> AddressInReply(std::string_view reply, std::string_view query);
// For the IPv4 address of `name`, or its IPv6 one.
std::string DnsQuery(std::string_view name, bool ipv6);

// Non-blocking, and perhaps still connecting. Unset on failure, when errno says why.
Descriptor ConnectTo(const std::string& address, uint32_t port, int type);
// On every address, unless it is for this machine alone. Port 0 takes any.
Descriptor ListenOn(uint32_t port, bool loopback);
std::string OwnAddress(int socket);
uint32_t OwnPort(int socket);
// No other interface has an IPv4 address.
bool HasOnlyLoopback();

}  // namespace berth::shim
