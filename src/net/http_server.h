#pragma once

// An HTTP/1.1 server. Used only on the loop.

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "net/connection_room.h"
#include "net/event_loop.h"
#include "net/listener.h"
#include "net/websocket.h"

namespace berth::net {

using HeaderFields = std::vector<std::pair<std::string, std::string>>;

struct ServerRequest {
  // `name` is in lower case. Empty if there is no such header.
  std::string_view Header(std::string_view name) const;

  std::string verb;
  // The path and query, as they were sent.
  std::string target;
  // Names are in lower case.
  HeaderFields headers;
  std::string body;
  Peer peer;
  // Until such a request is answered, its client's leaving goes unnoticed.
  bool wants_websocket = false;
};

struct ReplyHead {
  int status = 200;
  std::string_view content_type;
  HeaderFields headers;
};

// A reply is one Send; or Begin, any number of Writes, and End or Abort; or one Upgrade.
class ServerReply {
 public:
  virtual ~ServerReply() = default;

  virtual void Send(const ReplyHead& head, std::string_view body) = 0;

  virtual void Begin(const ReplyHead& head) = 0;
  // `written`, if given, runs later, once the socket has taken all that was written so far.
  virtual void Write(std::string_view piece, Task written) = 0;
  virtual void End() = 0;
  // Breaks the connection once what was written is sent, so the client sees that it is incomplete.
  virtual void Abort() = 0;

  // Only for a request that wants a WebSocket. The reply lasts until that has closed.
  virtual std::shared_ptr<WebSocket> Upgrade() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Asked once the headers have come, if a body follows. If false, the request is handled at once
  // without its body, and the connection closes after the reply.
  virtual bool WantsBody(const ServerRequest& /*head*/) { return true; }
  // Returns the work that will answer. It is dropped when the reply is sent or the client leaves,
  // and `reply` may be used until then.
  virtual Subscription Handle(ServerRequest request, ServerReply& reply) = 0;
  // Answers, at once, a request that is malformed or past a limit. `request` is what was read of
  // it. The status 429 means that the server is too busy for it just now.
  virtual void Refuse(const ServerRequest& request, int status, const std::string& why,
                      ServerReply& reply) = 0;
};

struct HttpLimits {
  uint32_t header_bytes = 32 * 1024;
  uint64_t body_bytes = uint64_t{64} * 1024 * 1024;
  // Of all bodies that are still arriving and all whole replies that are not yet taken. Past it the
  // peer that has most gives up its largest.
  uint64_t unfinished_bytes = uint64_t{512} * 1024 * 1024;
  // For a request's headers, and for each pause in its body. A reply may take any time.
  Duration request_timeout = std::chrono::seconds(30);
  Duration idle_timeout = std::chrono::minutes(5);
};

class HttpServer {
 public:
  HttpServer(EventLoop& loop, HttpHandler& handler, const HttpLimits& limits = {});
  // Closes every connection, and drops its work.
  ~HttpServer();

  void Serve(Fd listener, const std::optional<TlsIdentity>& tls = std::nullopt);
  // How many connections of each listener may be in use. On a Unix socket, root and this process's
  // own account are served past it.
  void SetConnectionLimit(size_t connections);
  // Closes the listeners, and takes no more requests. Replies that are under way go on.
  void StopAccepting();

 private:
  class Connection;

  void ShedLargest();

  EventLoop& loop_;
  HttpHandler& handler_;
  HttpLimits limits_;
  size_t connection_limit_ = AffordableConnections(ConnectionRoom::kUsualLimit);
  // One for each listener.
  std::list<ConnectionRoom> rooms_;
  std::vector<Subscription> listeners_;
  uint64_t unfinished_bytes_ = 0;
  Subscription shedding_;
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
};

}  // namespace berth::net
