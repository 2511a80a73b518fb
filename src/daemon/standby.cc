#include "daemon/standby.h"

#include <unistd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "api/grpc_server.h"
#include "api/http_api.h"
#include "api/probes.h"
#include "base/text.h"
#include "daemon/front.h"
#include "daemon/stop_signal.h"

namespace berth::daemon {
namespace {

class RealStandby final : public Standby, public api::Host, public api::Gatekeeper {
 public:
  RealStandby(const ServerOptions& options, const StateFolder& folder)
      : folder_(folder),
        own_uid_(options.service.server_uid),
        watcher_(WatchConfig(loop_, options, folder)),
        dispatcher_(Methods(), *this),
        http_api_(dispatcher_, *this),
        http_(loop_, http_api_) {}

  ~RealStandby() override {
    if (!thread_.joinable()) return;
    loop_.Post([this] { loop_.Stop(); });
    thread_.join();
    unlink(folder_.socket().c_str());
  }

  Result<> Open(ServerOptions& options) {
    // Only so that a bad file shows before a takeover.
    if (!watcher_.Read()) watcher_.ForgetFile();
    watcher_.Watch([](const v1::Config& /*changed*/) { return Result<>(); });
    BERTH_ASSIGN(Ports ports, OpenPorts(loop_, options, folder_, http_, dispatcher_, "stands by"));
    options.listen = ports.rest;
    grpc_ = std::move(ports.grpc);
    if (grpc_) options.grpc_listen = grpc_->address();
    self_ = Introduce(options);
    self_.set_standing(std::string(api::kStandby));
    thread_ = std::thread([this] { loop_.Run(); });
    return {};
  }

  void Update(const std::optional<v1::Leader>& leader, const std::string& problem) override {
    const std::scoped_lock lock(mutex_);
    leader ? self_.mutable_leader()->CopyFrom(*leader) : self_.clear_leader();
    self_.set_problem(EscapeRawBytes(problem));
  }

  v1::Server Describe() const override {
    const std::scoped_lock lock(mutex_);
    v1::Server server = self_;
    server.set_config_problem(EscapeRawBytes(watcher_.problem()));
    return server;
  }

  void Stop() override { StopSignal::Raise(); }

  bool IsStranger(const api::Credentials& credentials) const override {
    return credentials.peer_uid != 0U && credentials.peer_uid != own_uid_;
  }

  void Identify(const api::Credentials& credentials, Callback<control::Principal> done) override {
    if (IsStranger(credentials)) return done(std::unexpected(Refusal()));
    done(control::Principal{.role = control::Role::kOperator});
  }

  Subscription WhenWithdrawn(const api::Credentials& /*credentials*/, Task /*task*/) override {
    return nullptr;
  }

 private:
  Error Refusal() const { return {ErrorCode::kUnavailable, api::DescribeStandby(Describe())}; }

  std::vector<api::Method> Methods() {
    const auto& service = *v1::Server::descriptor()->file()->FindServiceByName("Berth");
    std::vector<api::Method> methods(service.method_count());
    for (int i = 0; i < service.method_count(); ++i) {
      methods[i].descriptor = service.method(i);
      methods[i].run = [this, name = service.method(i)->name()](const control::Principal&,
                                                                const api::Message&,
                                                                const api::CallPtr& call) {
        if (name != "GetServer" && name != "StopServer") return call->Fail(Refusal());
        call->Answer(Describe());
        if (name == "StopServer") Stop();
      };
    }
    return methods;
  }

  const StateFolder& folder_;
  const uint32_t own_uid_;
  net::EventLoop loop_;
  ConfigWatcher watcher_;
  api::Dispatcher dispatcher_;
  api::HttpApi http_api_;
  net::HttpServer http_;
  std::unique_ptr<api::GrpcServer> grpc_;

  mutable std::mutex mutex_;
  v1::Server self_;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<Standby>> Standby::Start(ServerOptions& options, const StateFolder& folder) {
  auto standby = std::make_unique<RealStandby>(options, folder);
  BERTH_TRY(standby->Open(options));
  return standby;
}

}  // namespace berth::daemon
