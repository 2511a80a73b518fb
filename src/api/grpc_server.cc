#include "api/grpc_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "api/grpc_listener.h"
#include "api/request_size.h"
#include "base/quantity.h"
#include "net/http_server.h"

namespace berth::api {
namespace {

// How long the last replies may take to leave.
constexpr Duration kShutdownGrace = std::chrono::milliseconds(500);
constexpr int kKeepaliveMillis = 120'000;
// Clients refuse a status whose metadata is above 8 KiB.
constexpr size_t kLongestErrorText = 1000;
// For connections, calls and messages that are arriving. Past it gRPC breaks some off.
constexpr size_t kGrpcMemoryBytes = size_t{2} << 30U;
constexpr size_t kMostUnreadBytes = size_t{256} << 20U;

// The bytes of the answers that each token's clients have yet to take.
using UnreadAnswers = std::unordered_map<std::string, size_t>;

grpc::StatusCode StatusCodeOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalid: return grpc::INVALID_ARGUMENT;
    case ErrorCode::kRefused: return grpc::FAILED_PRECONDITION;
    case ErrorCode::kNotFound: return grpc::NOT_FOUND;
    case ErrorCode::kConflict: return grpc::ALREADY_EXISTS;
    case ErrorCode::kUnauthenticated: return grpc::UNAUTHENTICATED;
    case ErrorCode::kDenied: return grpc::PERMISSION_DENIED;
    case ErrorCode::kUnavailable: return grpc::UNAVAILABLE;
    case ErrorCode::kExhausted: return grpc::RESOURCE_EXHAUSTED;
    case ErrorCode::kInternal: break;
  }
  return grpc::INTERNAL;
}

int Millis(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

grpc::ByteBuffer Serialise(const Message& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

struct Incoming {
  std::string path;
  std::string endpoint;
  Credentials credentials;
  std::string request;
};

// gRPC's side of a call, shared between its threads and the loop. It finishes by itself when it is
// cancelled, so that shutting down does not need the loop.
class Reactor final : public grpc::ServerGenericBidiReactor {
 public:
  // All are called on gRPC's threads.
  struct Events {
    // There is no request yet.
    std::function<void(const std::shared_ptr<Reactor>&, Incoming)> opened;
    std::function<void(const std::shared_ptr<Reactor>&, Incoming)> received;
    // To run a callback on the loop.
    std::function<void(Task)> post;
    std::function<void(const std::shared_ptr<Reactor>&)> done;
  };

  static Reactor* Begin(grpc::GenericCallbackServerContext& context, const Events& events) {
    const auto reactor = std::make_shared<Reactor>(context, events);
    reactor->self_ = reactor;
    events.opened(reactor, reactor->Head());
    return reactor.get();
  }

  Reactor(grpc::GenericCallbackServerContext& context, const Events& events)
      : context_(context), events_(events) {}

  void ReadRequest() {
    const std::scoped_lock lock(mutex_);
    if (!finished_) StartRead(&request_);
  }

  // For a method that takes a stream.
  void ReadInput(Callback<std::optional<Call::Input>> done) {
    const std::scoped_lock lock(mutex_);
    if (finished_) return;
    reader_ = std::move(done);
    StartRead(&request_);
  }

  void SendHeaders() {
    const std::scoped_lock lock(mutex_);
    if (!finished_) StartSendInitialMetadata();
  }

  // Only while nothing is being written.
  void Write(std::span<const Message* const> messages, Task sent) {
    const std::scoped_lock lock(mutex_);
    if (finished_) return;
    for (const Message* message : messages) outbox_.push_back(Serialise(*message));
    sent_ = std::move(sent);
    StartWrite(&outbox_.front());
  }

  void AddTrailer(const std::string& name, const std::string& value) {
    const std::scoped_lock lock(mutex_);
    if (!finished_) context_.AddTrailingMetadata(name, value);
  }

  // The status follows what is being written.
  void Close(grpc::Status status) {
    const std::scoped_lock lock(mutex_);
    if (outbox_.empty()) return FinishOnce(std::move(status));
    closing_ = std::move(status);
  }

 private:
  Incoming Head() const {
    Incoming incoming{.path = context_.method(), .endpoint = EndpointOfGrpcPeer(context_.peer())};
    incoming.credentials.peer_address = incoming.endpoint.substr(0, incoming.endpoint.rfind(':'));
    const auto& metadata = context_.client_metadata();
    if (const auto found = metadata.find("authorization"); found != metadata.end()) {
      incoming.credentials.authorization.assign(found->second.data(), found->second.size());
    }
    return incoming;
  }

  void OnReadDone(bool ok) override {
    std::optional<Call::Input> input;
    if (ok) {
      grpc::Slice bytes;
      if (!request_.DumpToSingleSlice(&bytes).ok()) {
        return Close({grpc::INVALID_ARGUMENT, "the request cannot be read"});
      }
      input = {std::string(bytes.begin(), bytes.end())};
      request_.Clear();
    }
    if (auto reader = TakeReader()) {
      // A client that was cut off has not finished its input.
      if (!ok && context_.IsCancelled()) return;
      return events_.post(
          [reader = std::move(reader), input = std::move(input)] { reader(input); });
    }
    if (!ok) return Close({grpc::INVALID_ARGUMENT, "the call has no request"});
    Incoming incoming = Head();
    incoming.request = std::move(input->bytes);
    events_.received(self_, std::move(incoming));
  }

  Callback<std::optional<Call::Input>> TakeReader() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(reader_, nullptr);
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    outbox_.pop_front();
    if (!ok || finished_) return FinishOnce(grpc::Status::CANCELLED);
    if (!outbox_.empty()) return StartWrite(&outbox_.front());
    if (closing_) return FinishOnce(*closing_);
    if (sent_) events_.post(std::exchange(sent_, nullptr));
  }

  // A write that is under way now fails, and finishes the call.
  void OnCancel() override { Close(grpc::Status::CANCELLED); }

  void OnDone() override { events_.done(std::exchange(self_, nullptr)); }

  void FinishOnce(grpc::Status status) {
    if (!std::exchange(finished_, true)) Finish(std::move(status));
  }

  grpc::GenericCallbackServerContext& context_;
  const Events& events_;
  std::shared_ptr<Reactor> self_;
  grpc::ByteBuffer request_;

  std::mutex mutex_;
  // The first is being written.
  std::deque<grpc::ByteBuffer> outbox_;
  Task sent_;
  Callback<std::optional<Call::Input>> reader_;
  std::optional<grpc::Status> closing_;
  bool finished_ = false;
};

class GrpcCall final : public Call {
 public:
  GrpcCall(std::shared_ptr<Reactor> reactor, bool method_exists, UnreadAnswers& unread,
           std::string authorization)
      : reactor_(std::move(reactor)),
        method_exists_(method_exists),
        unread_(unread),
        authorization_(std::move(authorization)) {}

  ~GrpcCall() override {
    if (answer_bytes_ == 0) return;
    unread_[authorization_] -= answer_bytes_;
    if (unread_[authorization_] == 0) unread_.erase(authorization_);
  }

  // It is dropped once the call is over, whether or not the client takes the rest.
  void KeepWhileServed(Subscription use) { use_ = std::move(use); }

 private:
  void ReadInput(Callback<std::optional<Input>> done) override {
    reactor_->ReadInput(std::move(done));
  }

  void WriteAnswer(const Message& reply) override {
    answer_bytes_ = reply.ByteSizeLong();
    if (answer_bytes_ > 0) unread_[authorization_] += answer_bytes_;
    reactor_->Write(std::array{&reply}, nullptr);
    WriteEnd();
  }

  void WriteOpening() override { reactor_->SendHeaders(); }

  void WriteMessages(std::span<const Message* const> messages, Task sent) override {
    reactor_->Write(messages, std::move(sent));
  }

  void WriteEnd() override {
    use_.reset();
    reactor_->Close(grpc::Status::OK);
  }

  void WriteFailure(const Error& error) override {
    use_.reset();
    if (error.retry_after_seconds > 0) {
      reactor_->AddTrailer("retry-after", std::to_string(error.retry_after_seconds));
    }
    const bool unimplemented = !method_exists_ && error.code == ErrorCode::kNotFound;
    const std::string text =
        error.field.empty() ? error.message : fmt::format("{}: {}", error.field, error.message);
    reactor_->Close({unimplemented ? grpc::UNIMPLEMENTED : StatusCodeOf(error.code),
                     text.substr(0, kLongestErrorText)});
  }

  std::shared_ptr<Reactor> reactor_;
  bool method_exists_;
  Subscription use_;
  UnreadAnswers& unread_;
  std::string authorization_;
  size_t answer_bytes_ = 0;
};

class GenericServer final : public GrpcServer, private grpc::CallbackGenericService {
 public:
  GenericServer(net::EventLoop& loop, Dispatcher& dispatcher)
      : loop_(loop), dispatcher_(dispatcher) {
    events_.post = [&loop, alive = std::weak_ptr(alive_)](Task task) {
      loop.Post([alive, task = std::move(task)] {
        if (!alive.expired()) task();
      });
    };
    events_.opened = [this](const std::shared_ptr<Reactor>& reactor, Incoming head) {
      events_.post([this, reactor, head = std::move(head)]() mutable {
        const Result<const Method*> method = dispatcher_.Find(head.path);
        if (dispatcher_.IsStranger(head.credentials) ||
            (method && (*method)->descriptor->client_streaming())) {
          return Serve(reactor, std::move(head));
        }
        reactor->ReadRequest();
      });
    };
    events_.received = [this](const std::shared_ptr<Reactor>& reactor, Incoming incoming) {
      events_.post([this, reactor, incoming = std::move(incoming)]() mutable {
        Serve(reactor, std::move(incoming));
      });
    };
    events_.done = [this](const std::shared_ptr<Reactor>& reactor) {
      events_.post([this, reactor] { calls_.erase(reactor.get()); });
    };
  }

  ~GenericServer() override {
    if (listener_) listener_->StopAccepting();
    for (const auto& [reactor, call] : calls_) {
      call->Fail({ErrorCode::kUnavailable, "the server is stopping"});
    }
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  Result<> Listen(const net::TcpAddress& address, const std::optional<net::TlsIdentity>& tls) {
    BERTH_ASSIGN(Fd socket, net::ListenOnTcp(address));
    BERTH_ASSIGN(address_, net::TcpAddress::Of(socket.get()));
    const net::HttpLimits limits;
    grpc::ServerBuilder builder;
    listener_.emplace(loop_, builder, tls);
    SetConnectionLimit(net::ConnectionRoom::kUsualLimit);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kGrpcMemoryBytes));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, Millis(limits.idle_timeout));
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                               Millis(limits.request_timeout));
    // A call whose client has vanished would hold its last write for as long as TCP tries.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMillis);
    builder.SetMaxReceiveMessageSize(static_cast<int>(limits.body_bytes));
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_) {
      return Fail(ErrorCode::kUnavailable, "cannot serve gRPC on {}", address.ToString());
    }
    return listener_->Serve(std::move(socket));
  }

  void SetConnectionLimit(size_t connections) override {
    listener_->SetLimit(net::AffordableConnections(connections));
  }

  const net::TcpAddress& address() const override { return address_; }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return Reactor::Begin(*context, events_);
  }

  Result<Subscription> Admit(const Incoming& incoming, bool is_agent) {
    const auto unread = unread_.find(incoming.credentials.authorization);
    if (unread != unread_.end() && unread->second > kMostUnreadBytes) {
      return Fail(ErrorCode::kExhausted,
                  "over {} of answers to this token have not been read: read them, or cancel their "
                  "calls",
                  FormatBytes(kMostUnreadBytes));
    }
    // An agent that users kept out for long enough would lose its jobs.
    return listener_->Use(incoming.endpoint, /*always=*/is_agent);
  }

  void Serve(const std::shared_ptr<Reactor>& reactor, Incoming incoming) {
    const Result<const Method*> method = dispatcher_.Find(incoming.path);
    const auto call = std::make_shared<GrpcCall>(reactor, method.has_value(), unread_,
                                                 incoming.credentials.authorization);
    calls_.emplace(reactor.get(), call);
    Result<Subscription> use =
        Admit(incoming, method && (*method)->least_role == control::Role::kAgent);
    if (!use) return call->Fail(use.error());
    call->KeepWhileServed(*std::move(use));
    if (!method) return dispatcher_.Refuse(method.error(), incoming.credentials, call);
    dispatcher_.Dispatch(
        **method, incoming.credentials,
        [bytes = std::move(incoming.request),
         lenient = (*method)->keeps_unknown_fields](Message& into) -> Result<> {
          if (lenient) {
            BERTH_TRY(CheckValueCount(bytes, *into.GetDescriptor()));
            if (into.ParseFromString(bytes)) return {};
          }
          return ParseBinaryRequest(bytes, into);
        },
        call);
  }

  net::EventLoop& loop_;
  Dispatcher& dispatcher_;
  std::optional<GrpcListener> listener_;
  UnreadAnswers unread_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  Reactor::Events events_;
  std::unordered_map<Reactor*, CallPtr> calls_;
  net::TcpAddress address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::Start(net::EventLoop& loop, Dispatcher& dispatcher,
                                                      const net::TcpAddress& address,
                                                      const std::optional<net::TlsIdentity>& tls) {
  auto server = std::make_unique<GenericServer>(loop, dispatcher);
  BERTH_TRY(server->Listen(address, tls));
  dispatcher.NoteGrpc();
  return server;
}

}  // namespace berth::api
