#include "net/http_server.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <iterator>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::net {
namespace {

namespace http = boost::beast::http;

// How long a closing connection reads on. Closing with input unread would reset it, and the client
// could lose the reply.
constexpr Duration kLinger = std::chrono::seconds(5);

std::string NameOf(const Peer& peer) {
  return peer.uid ? fmt::format("uid {}", *peer.uid) : peer.address;
}

}  // namespace

std::string_view ServerRequest::Header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) return value;
  }
  return {};
}

// A read stays under way while a request is answered, which is how a client's leaving is noticed.
class HttpServer::Connection final : public ServerReply,
                                     public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpServer& server, ConnectionRoom& room, std::unique_ptr<ByteStream> stream)
      : server_(server),
        limits_(server.limits_),
        stream_(std::move(stream)),
        seat_(room.Enter(NameOf(stream_->peer()), [this] { Close(); })) {}

  const Peer& peer() const { return stream_->peer(); }
  uint64_t unfinished_bytes() const { return unfinished_bytes_; }

  void GiveUp() {
    if (!AwaitsInput()) return Close();
    Refuse(429,
           fmt::format("the server holds over {} of unfinished requests and replies, and this "
                       "is the largest of the client that has most: try again, or send it in parts",
                       FormatBytes(static_cast<int64_t>(limits_.unfinished_bytes))));
  }

  void AwaitRequest() {
    if (server_.listeners_.empty()) return Close();
    state_ = State::kIdle;
    parser_.emplace();
    parser_->header_limit(limits_.header_bytes);
    parser_->body_limit(limits_.body_bytes);
    deadline_ = server_.loop_.After(limits_.idle_timeout, [this] { Close(); });
    if (!input_.empty()) Parse();
    Read();
  }

  void CloseUnlessAnswering() {
    if (state_ != State::kAnswering && state_ != State::kAnswered) Close();
  }

  void Close() {
    if (std::exchange(state_, State::kClosed) == State::kClosed) return;
    const auto self = shared_from_this();
    stream_->Close();
    deadline_.reset();
    DropWork();
    SetUnfinished(0);
    in_use_ = false;
    seat_.reset();
    server_.connections_.erase(this);
  }

  void Send(const ReplyHead& head, std::string_view body) override {
    // In a 304 it would have to be the length of what the client holds.
    AppendHead(head, head.status == 304 ? "" : fmt::format("Content-Length: {}\r\n", body.size()));
    if (!head_only_) output_ += body;
    SetUnfinished(output_.size());
    Complete();
  }

  void Begin(const ReplyHead& head) override {
    // Before HTTP/1.1, only closing the connection can end a body of unknown length.
    if (!chunked_) keep_alive_ = false;
    AppendHead(head, chunked_ ? "Transfer-Encoding: chunked\r\n" : "");
    Flush();
  }

  void Write(std::string_view piece, Task written) override {
    if (!chunked_) {
      output_ += piece;
    } else if (!piece.empty()) {
      fmt::format_to(std::back_inserter(output_), "{:x}\r\n{}\r\n", piece.size(), piece);
    }
    written_ = std::move(written);
    Flush();
  }

  void End() override {
    if (chunked_) output_ += "0\r\n\r\n";
    Complete();
  }

  void Abort() override {
    keep_alive_ = false;
    Complete();
  }

  std::shared_ptr<WebSocket> Upgrade() override {
    handshake_->unread = std::exchange(input_, {});
    return AcceptWebSocket(server_.loop_, stream_, *handshake_, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Close();
    });
  }

 private:
  enum class State { kIdle, kReceiving, kAnswering, kAnswered, kLingering, kClosed };

  bool AwaitsInput() const { return state_ == State::kIdle || state_ == State::kReceiving; }

  void Read() {
    const bool far_ahead = !AwaitsInput() && input_.size() > limits_.header_bytes;
    if (reading_ || far_ahead || handshake_ || state_ == State::kClosed) return;
    reading_ = true;
    stream_->Read(buffer_, [self = shared_from_this()](size_t size) { self->OnRead(size); });
  }

  void OnRead(size_t size) {
    reading_ = false;
    if (size == 0) return Close();
    if (state_ != State::kLingering) input_.append(buffer_.data(), size);
    if (AwaitsInput()) Parse();
    Read();
  }

  void Parse() {
    while (!input_.empty() && !parser_->is_done()) {
      const bool had_header = parser_->is_header_done();
      boost::system::error_code error;
      input_.erase(0, parser_->put(boost::asio::buffer(input_), error));
      if (error == http::error::need_more) {
        if (input_.size() <= limits_.header_bytes) break;
        error = http::error::header_limit;
      }
      if (error) return RefuseUnparsed(error);
      if (had_header || parser_->is_done()) continue;
      if (!server_.handler_.WantsBody(RequestHead())) return Dispatch();
      InviteBody();
    }
    if (parser_->is_done()) return Dispatch();
    if (parser_->is_header_done()) {
      // The parser sets aside room for all that is announced.
      SetUnfinished(parser_->content_length().value_or(parser_->get().body().size()));
    }
    if (std::exchange(state_, State::kReceiving) == State::kIdle || parser_->is_header_done()) {
      deadline_ = server_.loop_.After(limits_.request_timeout, [this] {
        Refuse(408, fmt::format("the rest of the request did not come within {}",
                                FormatDuration(limits_.request_timeout)));
      });
    }
  }

  void InviteBody() {
    if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) return;
    output_ += "HTTP/1.1 100 Continue\r\n\r\n";
    Flush();
  }

  ServerRequest RequestHead() const {
    const auto& message = parser_->get();
    ServerRequest request{
        .verb = message.method_string(), .target = message.target(), .peer = stream_->peer()};
    for (const auto& field : message) {
      request.headers.emplace_back(ToLower(field.name_string()), field.value());
    }
    return request;
  }

  ServerRequest TakeRequest() {
    auto& message = parser_->get();
    ServerRequest request = RequestHead();
    request.body = std::move(message.body());
    SetUnfinished(0);
    state_ = State::kAnswering;
    head_only_ = message.method() == http::verb::head;
    chunked_ = message.version() >= 11;
    keep_alive_ = parser_->is_done() && parser_->keep_alive();
    deadline_.reset();
    // A WebSocket cannot take over a read that is under way, as one is in a pipeline.
    request.wants_websocket = parser_->upgrade() && parser_->is_done() && !reading_ &&
                              ToLower(request.Header("upgrade")) == "websocket";
    if (request.wants_websocket) {
      handshake_ = {std::string(request.Header("sec-websocket-key")),
                    std::string(request.Header("sec-websocket-version"))};
    }
    return request;
  }

  void Dispatch() {
    const std::optional<uint32_t> uid = stream_->peer().uid;
    const Result<> used = seat_->Use(/*always=*/uid && (*uid == 0 || *uid == geteuid()));
    if (!used) return Refuse(429, used.error().message);
    in_use_ = true;
    work_ = server_.handler_.Handle(TakeRequest(), *this);
  }

  void SetUnfinished(uint64_t bytes) {
    if (!seat_) return;
    server_.unfinished_bytes_ += bytes - std::exchange(unfinished_bytes_, bytes);
    if (server_.unfinished_bytes_ <= limits_.unfinished_bytes || server_.shedding_) return;
    // Not from inside a handler, whose work it may drop.
    server_.shedding_ =
        server_.loop_.After(Duration::zero(), [&server = server_] { server.ShedLargest(); });
  }

  void RefuseUnparsed(boost::system::error_code error) {
    if (error == http::error::body_limit) {
      Refuse(413, fmt::format("the request's body is above the limit of {}: send it in parts",
                              FormatBytes(static_cast<int64_t>(limits_.body_bytes))));
    } else if (error == http::error::header_limit) {
      Refuse(431, fmt::format("the request's headers are above the limit of {}: send fewer",
                              FormatBytes(limits_.header_bytes)));
    } else {
      Refuse(400, fmt::format("this is not an HTTP/1.1 request: {}", error.message()));
    }
  }

  void Refuse(int status, const std::string& why) {
    server_.handler_.Refuse(TakeRequest(), status, why, *this);
  }

  void AppendHead(const ReplyHead& head, std::string_view framing) {
    if (std::exchange(handshake_, std::nullopt)) Read();
    const std::string_view reason = http::obsolete_reason(http::int_to_status(head.status));
    const auto out = std::back_inserter(output_);
    fmt::format_to(out, "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}", head.status, reason,
                   head.content_type, framing);
    for (const auto& [name, value] : head.headers) fmt::format_to(out, "{}: {}\r\n", name, value);
    if (!keep_alive_) {
      output_ += "Connection: close\r\n";
    } else if (!chunked_) {
      output_ += "Connection: keep-alive\r\n";
    }
    output_ += "\r\n";
  }

  void Complete() {
    state_ = State::kAnswered;
    if (std::exchange(in_use_, false)) seat_->EndUse();
    Flush();
  }

  // Writes even when there is nothing to, so that what follows a write always comes later.
  void Flush() {
    if (std::exchange(writing_, true)) return;
    sending_ = std::exchange(output_, {});
    stream_->Write(sending_, [self = shared_from_this()](bool sent) { self->OnWritten(sent); });
  }

  void OnWritten(bool sent) {
    writing_ = false;
    std::string().swap(sending_);
    if (!sent || state_ == State::kClosed) return Close();
    if (!output_.empty()) return Flush();
    if (state_ == State::kAnswered) {
      DropWork();
      SetUnfinished(0);
      return keep_alive_ ? AwaitRequest() : Linger();
    }
    if (const Task written = std::exchange(written_, nullptr)) written();
  }

  void Linger() {
    state_ = State::kLingering;
    input_.clear();
    stream_->FinishWriting();
    deadline_ = server_.loop_.After(kLinger, [this] { Close(); });
    Read();
  }

  void DropWork() {
    written_ = nullptr;
    work_.reset();
  }

  // Not to be touched once closed: a closed connection lives on until its read and write return.
  HttpServer& server_;
  const HttpLimits limits_;
  std::shared_ptr<ByteStream> stream_;
  // Null once closed.
  std::unique_ptr<ConnectionRoom::Seat> seat_;
  bool in_use_ = false;
  uint64_t unfinished_bytes_ = 0;
  State state_ = State::kIdle;
  Subscription deadline_;

  std::array<char, 16384> buffer_;
  bool reading_ = false;
  std::string input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  // While it is set, reading is left to the WebSocket.
  std::optional<WebSocketHandshake> handshake_;

  Subscription work_;
  bool head_only_ = false;
  bool chunked_ = true;
  bool keep_alive_ = true;
  std::string output_;
  std::string sending_;
  bool writing_ = false;
  Task written_;
};

HttpServer::HttpServer(EventLoop& loop, HttpHandler& handler, const HttpLimits& limits)
    : loop_(loop), handler_(handler), limits_(limits) {}

HttpServer::~HttpServer() {
  while (!connections_.empty()) connections_.begin()->second->Close();
}

void HttpServer::Serve(Fd listener, const std::optional<TlsIdentity>& tls) {
  ConnectionRoom& room = rooms_.emplace_back();
  room.SetLimit(connection_limit_);
  listeners_.push_back(
      Accept(loop_, std::move(listener), tls, [this, &room](std::unique_ptr<ByteStream> stream) {
        const auto connection = std::make_shared<Connection>(*this, room, std::move(stream));
        connections_.emplace(connection.get(), connection);
        connection->AwaitRequest();
      }));
}

void HttpServer::SetConnectionLimit(size_t connections) {
  connection_limit_ = AffordableConnections(connections);
  for (ConnectionRoom& room : rooms_) room.SetLimit(connection_limit_);
}

void HttpServer::ShedLargest() {
  while (unfinished_bytes_ > limits_.unfinished_bytes) {
    struct Holding {
      uint64_t bytes = 0;
      Connection* largest = nullptr;
    };
    std::unordered_map<std::string, Holding> by_peer;
    for (const auto& [connection, owner] : connections_) {
      const uint64_t bytes = connection->unfinished_bytes();
      if (bytes == 0) continue;
      Holding& held = by_peer[NameOf(connection->peer())];
      if (held.bytes == 0 || bytes > held.largest->unfinished_bytes()) held.largest = connection;
      held.bytes += bytes;
    }
    const auto size = [](const auto& entry) { return entry.second.bytes; };
    std::ranges::max_element(by_peer, {}, size)->second.largest->GiveUp();
  }
  shedding_.reset();
}

void HttpServer::StopAccepting() {
  listeners_.clear();
  for (const auto& [key, connection] : std::unordered_map(connections_)) {
    connection->CloseUnlessAnswering();
  }
}

}  // namespace berth::net
