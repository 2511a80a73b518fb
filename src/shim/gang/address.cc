#include "shim/gang/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <tuple>

#include "shim/processes.h"
#include "shim/words.h"

namespace berth::shim {
namespace {

constexpr uint32_t kDnsPort = 53;
constexpr int kDnsPatienceMillis = 2000;
constexpr size_t kDnsHeaderBytes = 12;
constexpr uint32_t kIpv4Record = 1;
constexpr uint32_t kIpv6Record = 28;

union Endpoint {
  sockaddr_in6 six;
  sockaddr_in four;
  sockaddr any;
};

std::optional<Endpoint> ToEndpoint(const std::string& address, uint32_t port) {
  Endpoint endpoint{};
  if (inet_pton(AF_INET6, address.c_str(), &endpoint.six.sin6_addr) == 1) {
    endpoint.six.sin6_family = AF_INET6;
    endpoint.six.sin6_port = htons(port);
    return endpoint;
  }
  endpoint.four = {.sin_family = AF_INET, .sin_port = htons(port)};
  if (inet_pton(AF_INET, address.c_str(), &endpoint.four.sin_addr) == 1) return endpoint;
  return std::nullopt;
}

Endpoint OwnEndpoint(int socket) {
  Endpoint endpoint{};
  socklen_t size = sizeof endpoint;
  getsockname(socket, &endpoint.any, &size);
  return endpoint;
}

std::string AddressText(int family, const void* bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, bytes, text.data(), text.size());
  return text.data();
}

Words Entry(std::string_view line) { return Pieces(line.substr(0, line.find('#')), " \t\r"); }

uint32_t TwoBytes(std::string_view bytes) {
  return static_cast<unsigned char>(bytes[0]) * 256U + static_cast<unsigned char>(bytes[1]);
}

// Empty if the server does not answer.
std::string AskDns(const std::string& server, const std::string& query) {
  const Descriptor socket = ConnectTo(server, kDnsPort, SOCK_DGRAM);
  pollfd answered{socket.get(), POLLIN};
  std::string reply(4096, '\0');
  if (send(socket.get(), query.data(), query.size(), 0) < 0) return "";
  poll(&answered, 1, kDnsPatienceMillis);
  reply.resize(std::max<ssize_t>(recv(socket.get(), reply.data(), reply.size(), 0), 0));
  return reply;
}

std::optional<std::string> LookUp(const Words& servers, std::string_view name) {
  for (const bool ipv6 : {false, true}) {
    const std::string query = DnsQuery(name, ipv6);
    std::string reply;
    for (size_t i = 0; i < servers.size() && reply.empty(); ++i) reply = AskDns(servers[i], query);
    if (auto address = AddressInReply(reply, query)) return address;
  }
  return std::nullopt;
}

}  // namespace

bool IsNumericAddress(const std::string& host) { return ToEndpoint(host, 0).has_value(); }

std::optional<std::string> FindInHosts(std::string_view hosts, std::string_view name) {
  for (const std::string& line : Pieces(hosts, "\n")) {
    const Words words = Entry(line);
    if (std::ranges::count(words, name) > 0 && IsNumericAddress(words[0])) return words[0];
  }
  return std::nullopt;
}

std::string DnsQuery(std::string_view name, bool ipv6) {
  std::string query(kDnsHeaderBytes, '\0');
  std::ignore = getrandom(query.data(), 2, 0);
  query[2] = query[5] = 1;  // recursion is desired, and there is one question
  for (const std::string& label : Pieces(name, "."))
    query += static_cast<char>(label.size()) + label;
  return query.append({0, 0, static_cast<char>(ipv6 ? kIpv6Record : kIpv4Record), 0, 1});
}

std::optional<std::string> AddressInReply(std::string_view reply, std::string_view query) {
  constexpr size_t kFixedBytes = 10;  // type, class, lifetime and size
  if (reply.size() < query.size() || !reply.starts_with(query.substr(0, 2))) return std::nullopt;
  const uint32_t answers = TwoBytes(reply.substr(6));
  reply.remove_prefix(query.size());
  for (uint32_t i = 0; i < answers; ++i) {
    // The name is labels, up to an empty one or a pointer.
    size_t at = 0;
    while (at < reply.size() && reply[at] != 0 && (reply[at] & 0xc0) == 0) at += reply[at] + 1;
    at += at < reply.size() && reply[at] != 0 ? 2 : 1;
    if (at + kFixedBytes > reply.size()) break;
    const uint32_t type = TwoBytes(reply.substr(at));
    const std::string_view data = reply.substr(at + kFixedBytes, TwoBytes(reply.substr(at + 8)));
    const void* bytes = std::to_address(data.begin());
    if (type == kIpv4Record && data.size() == sizeof(in_addr)) return AddressText(AF_INET, bytes);
    if (type == kIpv6Record && data.size() == sizeof(in6_addr)) return AddressText(AF_INET6, bytes);
    reply.remove_prefix(at + kFixedBytes + data.size());
  }
  return std::nullopt;
}

std::optional<std::string> Resolve(const std::string& host) {
  if (host == "localhost") return "127.0.0.1";
  if (IsNumericAddress(host)) return host;
  if (auto listed = FindInHosts(Contents("/etc/hosts"), host)) return listed;
  Words servers;
  Words names;
  for (const std::string& line : Pieces(Contents("/etc/resolv.conf"), "\n")) {
    const Words words = Entry(line);
    for (size_t i = 1; i < words.size(); ++i) {
      if (words[0] == "nameserver") servers.push_back(words[i]);
      if (words[0] == "search" || words[0] == "domain") names.push_back(Cat({host, ".", words[i]}));
    }
  }
  // A pod's name has one dot, and needs the first of the domains.
  names.insert(std::ranges::count(host, '.') > 1 ? names.begin() : names.end(), host);
  for (const std::string& name : names) {
    if (auto address = LookUp(servers, name)) return address;
  }
  return std::nullopt;
}

Descriptor ConnectTo(const std::string& address, uint32_t port, int type) {
  const std::optional<Endpoint> peer = ToEndpoint(address, port);
  if (!peer) return {};
  Descriptor own(socket(peer->any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(own.get(), &peer->any, sizeof *peer) != 0 && errno != EINPROGRESS) return {};
  return own;
}

Descriptor ListenOn(uint32_t port, bool loopback) {
  for (const char* address : {loopback ? "127.0.0.1" : "::", loopback ? "127.0.0.1" : "0.0.0.0"}) {
    const Endpoint own = *ToEndpoint(address, port);
    Descriptor listener(socket(own.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    const int off = 0;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(listener.get(), &own.any, sizeof own) == 0 && listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
  }
  return {};
}

std::string OwnAddress(int socket) {
  const Endpoint own = OwnEndpoint(socket);
  return own.any.sa_family == AF_INET ? AddressText(AF_INET, &own.four.sin_addr)
                                      : AddressText(AF_INET6, &own.six.sin6_addr);
}

uint32_t OwnPort(int socket) { return ntohs(OwnEndpoint(socket).six.sin6_port); }

bool HasOnlyLoopback() {
  std::array<ifreq, 2> found{};
  ifconf list{};
  list.ifc_len = sizeof found;
  list.ifc_req = found.data();
  const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(any.get(), SIOCGIFCONF, &list) == 0 && list.ifc_len == sizeof(ifreq) &&
         std::string_view(found[0].ifr_name) == "lo";
}

}  // namespace berth::shim
