#include "daemon/server.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "api/grpc_server.h"
#include "api/http_api.h"
#include "api/secrets.h"
#include "backends/kubernetes/kubernetes_backend.h"
#include "backends/local/local_backend.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "bridges/bridge_set.h"
#include "daemon/access.h"
#include "daemon/config_watcher.h"
#include "daemon/link_method.h"
#include "daemon/monitoring.h"
#include "daemon/sizing.h"
#include "daemon/state_claim.h"
#include "monitor/monitor.h"
#include "schema/config_rules_limits.h"
#include "schema/timestamps.h"
#include "store/sqlite_store.h"

namespace berth::daemon {
namespace {

constexpr const char* kBackendSetting = "backend";
constexpr const char* kInstallIdSetting = "install_id";
// How long stopping waits for a store that refuses writes.
constexpr Duration kLastCommitTimeout = std::chrono::seconds(10);

class Server final : public api::Host {
 public:
  Server(const ServerOptions& options, const StateFolder& folder, monitor::Exporter* exporter)
      : options_(options),
        folder_(folder),
        exporter_(exporter),
        config_(loop_, options.config.empty() ? folder.config() : options.config,
                !options.config.empty()),
        signals_(loop_.OnSignals({SIGTERM, SIGINT}, [this] { Stop(); })) {}

  Result<> Run() {
    BERTH_ASSIGN(const v1::Config config, config_.Read());
    BERTH_TRY(CheckWebhooks(config));
    BERTH_ASSIGN(lock_, ClaimStateFolder(folder_, shared()));
    BERTH_ASSIGN(store_, store::OpenSqliteStore(loop_, folder_.database()));
    BERTH_ASSIGN(stored_, store_->Load());
    BERTH_TRY(OpenService(stored_, config));
    BERTH_TRY(sizing_->Check(config));
    BERTH_TRY(OpenApi(stored_));
    BERTH_TRY(access_->Check(config));
    access_->Configure(config);
    bridges_->Attach(*service_, *dispatcher_);
    bridges_->Configure(config);
    BERTH_TRY(Listen());
    LimitConnections(config);
    ConfigureSizing(config);
    config_.Watch([this](const v1::Config& changed) { return Configure(changed); });
    const Subscription scrapes =
        exporter_ == nullptr ? nullptr : exporter_->Lead(loop_, [this] { return Metrics(); });
    loop_.Run();
    return outcome_;
  }

  ~Server() override {
    grpc_.reset();
    if (bridges_) bridges_->Detach();
  }

  v1::Server Describe() const override {
    v1::Server server;
    server.set_version(std::string(kVersion));
    server.set_backend(options_.backend);
    server.set_pid(getpid());
    *server.mutable_start_time() = schema::ToTimestamp(start_time_);
    server.set_problem(EscapeRawBytes(service_->Problem()));
    server.set_config_problem(EscapeRawBytes(config_.problem()));
    if (address_) server.set_listen(address_->ToString());
    for (const std::string& problem : bridges_->Problems()) {
      server.add_bridge_problems(EscapeRawBytes(problem));
    }
    if (grpc_) server.set_grpc_listen(grpc_->address().ToString());
    *server.mutable_time() = schema::ToTimestamp(loop_.Now());
    if (const auto expiry = facts_.CertificateExpiry()) {
      *server.mutable_certificate_expiry() = schema::ToTimestamp(*expiry);
    }
    for (const std::string& problem : monitor_->WebhookProblems()) {
      server.add_webhook_problems(EscapeRawBytes(problem));
    }
    return server;
  }

  std::string Metrics() override { return monitor_->Metrics(); }

  void Stop() override {
    if (last_commit_deadline_) return;
    LogInfo("stopping; running jobs go on");
    unlink(folder_.socket().c_str());
    http_->StopAccepting();
    fleet_->Close([this] { service_->journal().WhenDurable([this] { loop_.Stop(); }); });
    last_commit_deadline_ = loop_.After(kLastCommitTimeout, [this] {
      outcome_ = Fail(ErrorCode::kUnavailable,
                      "stopped without storing the last changes, none of which was acknowledged");
      loop_.Stop();
    });
  }

 private:
  bool shared() const { return options_.service.tenancy == control::Tenancy::kShared; }

  Result<> Configure(const v1::Config& config) {
    BERTH_TRY(CheckWebhooks(config));
    BERTH_TRY(sizing_->Check(config));
    BERTH_TRY(access_->Check(config));
    BERTH_TRY(service_->Configure(config));
    access_->Configure(config);
    bridges_->Configure(config);
    LimitConnections(config);
    ConfigureSizing(config);
    return {};
  }

  void LimitConnections(const v1::Config& config) {
    const uint32_t limit = schema::ConnectionLimit(config.limits());
    http_->SetConnectionLimit(limit);
    if (grpc_) grpc_->SetConnectionLimit(limit);
  }

  void ConfigureSizing(const v1::Config& config) {
    sizing_->Configure(config, grpc_ ? std::optional(grpc_->address()) : std::nullopt);
  }

  Result<> OpenService(const control::StoredState& stored, const v1::Config& config) {
    const auto setting = [&stored](const char* name) {
      const auto found = stored.settings.find(name);
      return found == stored.settings.end() ? "" : found->second;
    };
    BERTH_TRY(CheckBackendChange(*store_, setting(kBackendSetting), options_.backend));
    std::string install_id = setting(kInstallIdSetting);
    if (install_id.empty()) install_id = api::RandomText(kInstallIdLength);
    BERTH_ASSIGN(backend_, OpenBackend(install_id));
    std::optional<bridges::ClusterAccess> cluster;
    if (options_.backend == kKubernetesBackend) {
      cluster = {options_.kubeconfig, options_.kube_context, options_.observe, leave_};
    }
    fleet_.emplace(loop_, backend_.get(), install_id);
    BERTH_TRY(fleet_->Restore(stored));
    bridges_.emplace(loop_, *fleet_, stored, install_id, cluster);
    control::ServiceOptions service_options = options_.service;
    service_options.observer = &monitor_.emplace(
        monitor::Monitor::Parts{loop_, stored, *courier_, facts_, [this] { return Describe(); },
                                [this] { return fleet_->Agents(); }});
    BERTH_ASSIGN(service_, control::Service::Open(loop_, *store_, *bridges_, stored, config,
                                                  service_options));
    fleet_->Attach(service_->journal());
    // These go into the first commit, so they are durable before any job starts.
    if (setting(kBackendSetting) != options_.backend) {
      control::Batch& changes = service_->journal().Changes();
      changes.settings[kBackendSetting] = options_.backend;
      changes.settings[kInstallIdSetting] = install_id;
    }
    BERTH_ASSIGN(sizing_,
                 Sizing::Open({loop_, options_, stored, install_id, *service_, *fleet_, leave_}));
    return {};
  }

  Result<std::unique_ptr<control::Backend>> OpenBackend(const std::string& install_id) {
    if (options_.backend == kNoBackend) return nullptr;
    BERTH_ASSIGN(const std::string shim, SiblingProgram("berth-shim"));
    if (options_.backend == kKubernetesBackend) {
      return backends::OpenKubernetesBackend(loop_, {.kubeconfig = options_.kubeconfig,
                                                     .context = options_.kube_context,
                                                     .install_id = install_id,
                                                     .observe = options_.observe,
                                                     .lease_namespace = options_.lease_namespace,
                                                     .lease_name = options_.lease_name,
                                                     .leave = leave_,
                                                     .shim = shim,
                                                     .uploads = folder_.uploads()});
    }
    return backends::OpenLocalBackend(loop_, {.folder = folder_.replicas(),
                                              .shim = shim,
                                              .uploads = folder_.uploads(),
                                              .accounts = AccountsOf(options_.service.tenancy)});
  }

  Result<> OpenApi(const control::StoredState& stored) {
    const auto check_pool = [this](const std::string& pool) { return fleet_->CheckPool(pool); };
    access_.emplace(loop_, options_, *service_, *fleet_);
    agents_.emplace(loop_, *fleet_, service_->journal(), check_pool);
    dispatcher_.emplace(api::MakeMethods(loop_, *service_, access_->tokens(), *agents_, *this),
                        access_->gatekeeper());
    access_->Govern(*dispatcher_);
    dispatcher_->Add(LinkMethod(loop_, *fleet_, access_->tokens()));
    dispatcher_->OnCallEnded(std::bind_front(&monitor::Monitor::OnCallEnded, &*monitor_));
    http_api_.emplace(*dispatcher_, *this);
    http_.emplace(loop_, *http_api_);
    return access_->tokens().Restore(stored.settings);
  }

  // The socket comes last: a client that finds it takes the server to be up.
  Result<> Listen() {
    std::vector<std::string> places = {folder_.socket()};
    if (options_.listen) {
      BERTH_ASSIGN(Fd listener, net::ListenOnTcp(*options_.listen));
      BERTH_ASSIGN(address_, net::TcpAddress::Of(listener.get()));
      http_->Serve(std::move(listener), options_.tls);
      places.push_back(fmt::format("http{}://{}", options_.tls ? "s" : "", address_->ToString()));
    }
    if (options_.grpc_listen) {
      BERTH_ASSIGN(
          grpc_, api::GrpcServer::Start(loop_, *dispatcher_, *options_.grpc_listen, options_.tls));
      places.push_back(fmt::format("{} (gRPC)", grpc_->address().ToString()));
    }
    BERTH_ASSIGN(Fd socket, net::ListenOnUnixSocket(folder_.socket(), shared() ? 0666 : 0600));
    http_->Serve(std::move(socket));
    LogInfo("Berth {}, with the {} backend, listens on {}", kVersion, options_.backend,
            Enumerate(places));
    return {};
  }

  const ServerOptions& options_;
  const StateFolder& folder_;
  const monitor::ProcessFacts facts_ = FactsOf(options_, folder_);
  monitor::Exporter* const exporter_;
  const Time start_time_ = WallClock();
  // Released last, so that the next server finds nothing of this one at work.
  Fd lock_;
  net::EventLoop loop_;
  ConfigWatcher config_;
  Subscription signals_;

  control::StoredState stored_;
  const std::shared_ptr<kube::WriteLeave> leave_ = std::make_shared<kube::WriteLeave>();
  // Null with --backend none.
  std::unique_ptr<control::Backend> backend_;
  std::optional<remote::Fleet> fleet_;
  std::optional<bridges::BridgeSet> bridges_;
  std::unique_ptr<monitor::Courier> courier_ = monitor::MakeHttpCourier(loop_);
  std::optional<monitor::Monitor> monitor_;
  std::unique_ptr<control::Service> service_;
  // Closed before the service, whose batch it may still be writing.
  std::unique_ptr<control::Store> store_;
  std::unique_ptr<Sizing> sizing_;

  std::optional<Access> access_;
  std::optional<api::Agents> agents_;
  std::optional<api::Dispatcher> dispatcher_;
  std::optional<api::HttpApi> http_api_;
  std::optional<net::HttpServer> http_;
  std::optional<net::TcpAddress> address_;
  std::unique_ptr<api::GrpcServer> grpc_;

  Subscription last_commit_deadline_;
  Result<> outcome_;
};

}  // namespace

Result<> RunServer(const ServerOptions& options) {
  RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(options.state));
  BERTH_ASSIGN(const auto exporter, OpenExporter(options, folder));
  return Server(options, folder, exporter.get()).Run();
}

}  // namespace berth::daemon
