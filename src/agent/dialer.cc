#include "agent/dialer.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "net/tcp_address.h"

namespace berth::agent {
namespace {

constexpr const char* kLinkMethod = "/berth.internal.link.Link/Open";

Error ToError(const grpc::Status& status, const ServerAccess& access, const std::string& address) {
  const std::string message = Printable(status.error_message());
  switch (status.error_code()) {
    case grpc::INVALID_ARGUMENT: return {ErrorCode::kInvalid, message};
    case grpc::FAILED_PRECONDITION: return {ErrorCode::kRefused, message};
    case grpc::NOT_FOUND: return {ErrorCode::kNotFound, message};
    case grpc::UNAUTHENTICATED: return {ErrorCode::kUnauthenticated, message};
    case grpc::PERMISSION_DENIED: return {ErrorCode::kDenied, message};
    case grpc::UNIMPLEMENTED:
      return {ErrorCode::kRefused, fmt::format("{} takes no agents: {}", address, message)};
    default: break;
  }
  if (!message.starts_with("failed to connect") || message.contains("Connection refused")) {
    return {ErrorCode::kUnavailable, message.empty() ? "the server hung up" : message};
  }
  return {ErrorCode::kUnavailable,
          fmt::format("{}. Is that the server's --grpc-listen? This agent {}", message,
                      access.tls ? "speaks TLS: give --ca-file for a private CA, or --insecure for "
                                   "a server with no certificate"
                                 : "speaks plain text: give --ca-file for a server with TLS")};
}

// gRPC writes "ipv4:10.0.0.1:8421" or "ipv6:%5B::1%5D:8421".
Result<net::TcpAddress> ParsePeer(std::string peer) {
  if (!peer.starts_with("ipv")) return Invalid("it is not connected");
  for (const auto& [escaped, bracket] : {std::pair("%5B", "["), std::pair("%5D", "]")}) {
    if (const size_t place = peer.find(escaped); place != std::string::npos) {
      peer.replace(place, std::string_view(escaped).size(), bracket);
    }
  }
  return net::TcpAddress::Parse(peer.substr(peer.find(':') + 1));
}

// Connecting a datagram socket picks a route, and sends nothing.
Result<std::string> AddressTowards(const std::string& peer) {
  BERTH_ASSIGN(const net::TcpAddress server, ParsePeer(peer));
  const Fd probe(socket(server.data()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe || connect(probe.get(), server.data(), server.size()) != 0) {
    return SystemError("find a route to the server");
  }
  BERTH_ASSIGN(const net::TcpAddress own, net::TcpAddress::Of(probe.get()));
  std::string host = own.ToString();
  host.erase(host.rfind(':'));
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

// What a completion queue hands back.
using Completion = std::function<void(bool ok)>;

// It lives until its last operation has completed.
struct GrpcCall {
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::ByteBuffer received;
  grpc::Status status;
  bool started = false;
  // A write, which has to wait for the start.
  Task early_write;
  bool dropped = false;
};

class GrpcPipe final : public remote::Pipe {
 public:
  GrpcPipe(std::shared_ptr<GrpcCall> call, const ServerAccess& access, const std::string& address,
           std::string& peer)
      : call_(std::move(call)), access_(access), address_(address), peer_(peer) {
    call_->stream->StartCall(Then([this](bool /*ok*/) {
      call_->started = true;
      if (call_->early_write) std::exchange(call_->early_write, nullptr)();
    }));
  }
  GrpcPipe(const GrpcPipe&) = delete;
  GrpcPipe& operator=(const GrpcPipe&) = delete;

  ~GrpcPipe() override {
    call_->dropped = true;
    call_->context.TryCancel();
  }

  void Read(Callback<std::string> done) override {
    call_->stream->Read(&call_->received, Then([this, done = std::move(done)](bool ok) {
      if (!ok) return Finish(done);
      if (!std::exchange(answered_, true)) peer_ = call_->context.peer();
      grpc::Slice bytes;
      if (!call_->received.DumpToSingleSlice(&bytes).ok()) {
        return done(Invalid("a message cannot be read"));
      }
      call_->received.Clear();
      done(std::string(bytes.begin(), bytes.end()));
    }));
  }

  void Write(const google::protobuf::Message& frame, Task sent) override {
    Task write = [this, bytes = grpc::Slice(frame.SerializeAsString()), sent = std::move(sent)] {
      call_->stream->Write(grpc::ByteBuffer(&bytes, 1), Then([sent](bool ok) {
                             if (ok) sent();
                           }));
    };
    if (call_->started) return write();
    call_->early_write = std::move(write);
  }

 private:
  void Finish(const Callback<std::string>& done) {
    call_->stream->Finish(&call_->status, Then([this, done](bool /*ok*/) {
      done(std::unexpected(ToError(call_->status, access_, address_)));
    }));
  }

  // The queue's thread takes the tag over.
  void* Then(Completion next) {
    return new Completion([call = call_, next = std::move(next)](bool ok) {
      if (!call->dropped) next(ok);
    });
  }

  std::shared_ptr<GrpcCall> call_;
  const ServerAccess& access_;
  const std::string& address_;
  std::string& peer_;
  bool answered_ = false;
};

// gRPC's callback API would poll on many threads, which nap when they have been idle.
class GrpcDialer final : public Dialer {
 public:
  GrpcDialer(Loop& loop, ServerAccess access)
      : loop_(loop), access_(std::move(access)), thread_([this] { Serve(); }) {}
  GrpcDialer(const GrpcDialer&) = delete;
  GrpcDialer& operator=(const GrpcDialer&) = delete;

  ~GrpcDialer() override {
    queue_.Shutdown();
    thread_.join();
  }

  // Each link has a connection of its own, which knows nothing of earlier failures.
  std::unique_ptr<remote::Pipe> Dial(const std::string& bearer) override {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    if (access_.is_loopback) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetMaxReceiveMessageSize(-1);
    const std::string& address = access_.addresses[next_];
    auto call = std::make_shared<GrpcCall>();
    call->channel = grpc::CreateCustomChannel(
        "dns:///" + address,
        access_.tls ? grpc::SslCredentials({.pem_root_certs = access_.ca_pem})
                    : grpc::InsecureChannelCredentials(),
        arguments);
    call->context.AddMetadata("authorization", "Bearer " + bearer);
    call->stream =
        grpc::GenericStub(call->channel).PrepareCall(&call->context, kLinkMethod, &queue_);
    return std::make_unique<GrpcPipe>(std::move(call), access_, address, peer_);
  }

  std::string OwnAddress() const override { return AddressTowards(peer_).value_or(""); }

  size_t server_count() const override { return access_.addresses.size(); }
  void MoveOn() override { next_ = (next_ + 1) % server_count(); }

 private:
  void Serve() {
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
      loop_.Post(
          [done = std::shared_ptr<Completion>(static_cast<Completion*>(tag)), ok] { (*done)(ok); });
    }
  }

  Loop& loop_;
  const ServerAccess access_;
  size_t next_ = 0;
  std::string peer_;
  grpc::CompletionQueue queue_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Dialer> MakeGrpcDialer(Loop& loop, ServerAccess access) {
  return std::make_unique<GrpcDialer>(loop, std::move(access));
}

}  // namespace berth::agent
