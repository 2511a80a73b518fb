#include "kube/websocket.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>
#include <optional>
#include <utility>

#include "base/text.h"
#include "kube/client.h"
#include "net/tunnel.h"

namespace berth::kube {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace websocket = beast::websocket;
using boost::system::error_code;

constexpr Duration kOpenTimeout = std::chrono::seconds(45);
// Load balancers drop connections that are silent for long.
constexpr Duration kPingInterval = std::chrono::seconds(5);
constexpr size_t kWriteBufferBytes = 64 << 10;

// A Tunnel as the stream that Beast expects, which also dictates these names.
// NOLINTBEGIN(readability-identifier-naming)
struct TunnelStream {
  using executor_type = asio::io_context::executor_type;

  executor_type get_executor() const { return executor; }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    const asio::mutable_buffer first = beast::buffers_front(buffers);
    tunnel->Read({static_cast<char*>(first.data()), first.size()},
                 [handler = std::forward<Handler>(handler)](size_t size) mutable {
                   handler(size == 0 ? error_code(asio::error::eof) : error_code(), size);
                 });
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    tunnel->Write(beast::buffers_to_string(buffers),
                  [handler = std::forward<Handler>(handler)](size_t size) mutable {
                    handler(error_code(), size);
                  });
  }

  executor_type executor;
  std::unique_ptr<net::Tunnel> tunnel;
};

[[maybe_unused]] void beast_close_socket(TunnelStream& /*closed_when_dropped*/) {}

template <typename Handler>
void async_teardown(beast::role_type /*role*/, TunnelStream& stream, Handler&& handler) {
  asio::post(stream.executor,
             beast::bind_front_handler(std::forward<Handler>(handler), error_code()));
}
// NOLINTEND(readability-identifier-naming)

class Connection final : public WebSocket, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Credentials& credentials, Options options)
      : credentials_(credentials), options_(std::move(options)) {}

  void Start() {
    timer_ = loop().After(kOpenTimeout, Guarded([this] {
                            Close(Fail(ErrorCode::kUnavailable, "its node does not answer"));
                          }));
    identifying_ = credentials_.Get(
        identity_, Guarded([this](const Result<Credentials::Current>& found) { Dial(found); }));
  }

  void Send(std::string message, Task sent) override {
    outbox_.emplace_back(std::move(message), std::move(sent));
    Write();
  }

  void SetPaused(bool paused) override {
    paused_ = paused;
    Read();
  }

 private:
  net::EventLoop& loop() { return credentials_.loop(); }

  // `handler` runs only while this is there and not closed, and keeps it there meanwhile.
  template <typename Handler>
  struct Guard {
    template <typename... Arguments>
    void operator()(Arguments&&... arguments) const {
      const std::shared_ptr<Connection> alive = connection.lock();
      if (alive && !alive->closed_) handler(std::forward<Arguments>(arguments)...);
    }

    std::weak_ptr<Connection> connection;
    Handler handler;
  };

  template <typename Handler>
  Guard<Handler> Guarded(Handler handler) {
    return {weak_from_this(), std::move(handler)};
  }

  void Dial(const Result<Credentials::Current>& identity) {
    if (!identity) return Close(std::unexpected(identity.error()));
    identity_ = *identity;
    auto tunnel = std::make_unique<net::Tunnel>(
        loop(), identity_->base_url, identity_->route, net::Tunnel::Offer::kHttp1,
        Guarded([this](const Result<>& made) { Shake(made); }));
    stream_.emplace(TunnelStream{loop().context().get_executor(), std::move(tunnel)});
  }

  void Shake(const Result<>& connected) {
    if (!connected) {
      return Close(Fail(ErrorCode::kUnavailable, "cannot reach the API server at {}: {}",
                        credentials_.access().server, connected.error().message));
    }
    const std::string address = identity_->base_url.substr(identity_->base_url.find("://") + 3);
    const size_t root = std::min(address.find('/'), address.size());
    stream_->binary(true);
    // Kubernetes takes each frame for a message.
    stream_->auto_fragment(false);
    stream_->write_buffer_bytes(kWriteBufferBytes);
    stream_->set_option(websocket::stream_base::decorator(
        [this](websocket::request_type& request) { AddHeaders(request); }));
    answer_ = {};
    stream_->async_handshake(answer_, address.substr(0, root), address.substr(root) + options_.path,
                             Guarded([this](error_code error) { OnShaken(error); }));
  }

  void AddHeaders(websocket::request_type& request) const {
    request.set(beast::http::field::sec_websocket_protocol, options_.protocols);
    for (const std::string& header : identity_->headers) {
      const size_t colon = header.find(':');
      const std::string name = header.substr(0, colon);
      if (name == "Host" || name == "User-Agent") request.erase(name);
      request.insert(name, std::string(Trim(std::string_view(header).substr(colon + 1))));
    }
  }

  void OnShaken(error_code error) {
    if (error == websocket::error::upgrade_declined) {
      const Response refusal{static_cast<int>(answer_.result_int()), answer_.body()};
      if (refusal.status == 401 && !std::exchange(reauthenticated_, true)) return Start();
      return Close(Fail(refusal.status == 403 ? ErrorCode::kDenied : ErrorCode::kUnavailable, "{}",
                        RefusalMessage(refusal)));
    }
    if (error) return Break(error);
    open_ = true;
    PingLater();
    options_.on_open(std::string(answer_[beast::http::field::sec_websocket_protocol]));
    Read();
    Write();
  }

  // Only when all has been read: the other end may have finished and closed, and would answer with
  // a reset, which discards the output that is still on its way.
  void PingLater() {
    timer_ = loop().After(kPingInterval, [this] {
      if (std::exchange(heard_, false) || paused_) return PingLater();
      stream_->async_ping({}, Guarded([this](error_code /*reading_tells*/) { PingLater(); }));
    });
  }

  void Read() {
    if (!open_ || closed_ || paused_ || std::exchange(reading_, true)) return;
    stream_->async_read(
        inbox_, Guarded([this](error_code error, size_t size) {
          if (error == websocket::error::closed) return Close({});
          if (error) return Break(error);
          heard_ = true;
          options_.on_message({static_cast<const char*>(inbox_.data().data()), size});
          inbox_.clear();
          reading_ = false;
          Read();
        }));
  }

  void Write() {
    if (!open_ || closed_ || outbox_.empty() || std::exchange(writing_, true)) return;
    stream_->async_write(asio::buffer(outbox_.front().first),
                         Guarded([this](error_code error, size_t /*size*/) {
                           if (error) return;  // reading tells why
                           const Task sent = std::move(outbox_.front().second);
                           outbox_.pop_front();
                           writing_ = false;
                           Write();
                           if (sent) sent();
                         }));
  }

  void Break(error_code error) {
    Close(Fail(ErrorCode::kUnavailable, "the connection to its node broke ({})", error.message()));
  }

  void Close(Result<> outcome) {
    closed_ = true;
    timer_.reset();
    options_.on_close(std::move(outcome));
  }

  Credentials& credentials_;
  const Options options_;
  Credentials::Current identity_;
  Subscription identifying_;
  Subscription timer_;
  websocket::response_type answer_;
  beast::flat_buffer inbox_;
  std::deque<std::pair<std::string, Task>> outbox_;
  std::optional<websocket::stream<TunnelStream, false>> stream_;
  bool reauthenticated_ = false;
  bool open_ = false;
  bool closed_ = false;
  bool paused_ = false;
  // Since the last time for a ping.
  bool heard_ = false;
  bool reading_ = false;
  bool writing_ = false;
};

}  // namespace

std::shared_ptr<WebSocket> WebSocket::Open(Credentials& credentials, Options options) {
  auto connection = std::make_shared<Connection>(credentials, std::move(options));
  connection->Start();
  return connection;
}

}  // namespace berth::kube
