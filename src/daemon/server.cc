#include "daemon/server.h"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "api/grpc_server.h"
#include "api/http_api.h"
#include "api/probes.h"
#include "base/log.h"
#include "base/manual_loop.h"
#include "base/process.h"
#include "base/text.h"
#include "bridges/bridge_set.h"
#include "daemon/access.h"
#include "daemon/front.h"
#include "daemon/installation.h"
#include "daemon/leader_label.h"
#include "daemon/link_method.h"
#include "daemon/monitoring.h"
#include "daemon/own_backend.h"
#include "daemon/sizing.h"
#include "daemon/state_claim.h"
#include "daemon/succession.h"
#include "monitor/monitor.h"
#include "schema/config_rules_limits.h"
#include "schema/timestamps.h"
#include "store/open.h"

namespace berth::daemon {
namespace {

constexpr const char* kConfigSetting = "config";
// How long stopping waits for a store that refuses writes.
constexpr Duration kLastCommitTimeout = std::chrono::seconds(10);

class Server final : public api::Host {
 public:
  // Without a shared database, `reign` and `standby` are null.
  Server(const ServerOptions& options, const StateFolder& folder, const StopSignal& stop,
         monitor::Exporter* exporter, Reign* reign, std::unique_ptr<Standby>& standby,
         const Simulation* simulation)
      : options_(options),
        folder_(folder),
        exporter_(exporter),
        reign_(reign),
        standby_(standby),
        simulation_(simulation),
        config_(WatchConfig(loop_, options, folder)),
        signals_(loop_.Watch(stop.fd(), net::EventLoop::Ready::kToRead, [this] { Stop(); })) {}

  // The stored config is the one that the last leader had in force.
  enum class ConfigSource { kFile, kStored };

  // Nothing is committed until Run.
  Result<> Open(ConfigSource source) {
    BERTH_ASSIGN(store_, OpenStore());
    BERTH_ASSIGN(stored_, store_->Load());
    BERTH_ASSIGN(const v1::Config config,
                 source == ConfigSource::kFile ? config_.Read() : ReadStoredConfig());
    BERTH_TRY(OpenService(stored_, config));
    BERTH_TRY(sizing_->Check(config));
    BERTH_TRY(OpenApi(stored_));
    BERTH_TRY(access_->Check(config));
    access_->Configure(config);
    bridges_->Attach(*service_, *dispatcher_);
    bridges_->Configure(config);
    BERTH_TRY(Listen());
    LimitConnections(config);
    if (reign_ != nullptr) BERTH_TRY(ShowLead());
    ConfigureSizing(config);
    StoreConfig(config);
    return {};
  }

  Result<> Run() {
    config_.Watch([this](const v1::Config& changed) { return Configure(changed); });
    const Subscription scrapes =
        exporter_ == nullptr ? nullptr : exporter_->Lead(loop_, [this] { return Metrics(); });
    const Subscription simulating =
        simulation_ == nullptr
            ? nullptr
            : simulation_->begin({loop_, *service_, access_->tokens(), *address_});
    loop_.Run();
    return outcome_;
  }

  ~Server() override {
    grpc_.reset();
    if (bridges_) bridges_->Detach();
  }

  v1::Server Describe() const override {
    v1::Server server = Introduce(options_);
    if (reign_ != nullptr) {
      server.set_standing(std::string(api::kLeader));
      *server.mutable_leader() = reign_->self();
    }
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
    // So that a successor of this process stops too.
    StopSignal::Raise();
    signals_.reset();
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
  Result<v1::Config> ReadStoredConfig() {
    v1::Config config;
    const auto found = stored_.settings.find(kConfigSetting);
    if (found == stored_.settings.end() || !config.ParseFromString(found->second)) {
      return Fail(ErrorCode::kNotFound, "no config is stored");
    }
    config_.ForgetFile();
    return config;
  }

  void StoreConfig(const v1::Config& config) {
    if (reign_ == nullptr) return;
    service_->journal().Changes().settings[kConfigSetting] = config.SerializeAsString();
  }

  Result<std::unique_ptr<control::Store>> OpenStore() {
    if (reign_ == nullptr) {
      return store::OpenStore(loop_, store::Location::OfFile(folder_.database()));
    }
    return store::OpenStore(loop_, *options_.database,
                            {.epoch = reign_->epoch(),
                             .on_deposed = [this] { reign_->Abdicate("another server has it"); }});
  }

  Result<> Configure(const v1::Config& config) {
    BERTH_TRY(CheckWebhooks(config));
    BERTH_TRY(sizing_->Check(config));
    BERTH_TRY(access_->Check(config));
    BERTH_TRY(service_->Configure(config));
    access_->Configure(config);
    bridges_->Configure(config);
    LimitConnections(config);
    ConfigureSizing(config);
    StoreConfig(config);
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
    BERTH_ASSIGN(const Installation installation,
                 Installation::Check(*store_, stored, options_, folder_));
    install_id_ = installation.id();
    const std::string& install_id = install_id_;
    BERTH_ASSIGN(backend_, simulation_ != nullptr
                               ? simulation_->make_backend(loop_)
                               : OpenOwnBackend(loop_, options_, folder_, installation, leave_));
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
    installation.Record(service_->journal());
    BERTH_ASSIGN(sizing_,
                 Sizing::Open({loop_, options_, stored, install_id, *service_, *fleet_, leave_}));
    return {};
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

  Result<> Listen() {
    standby_.reset();
    Result<Ports> ports = OpenPorts(loop_, options_, folder_, *http_, *dispatcher_, "listens");
    // Standing by again would not help.
    if (!ports) return Fail(ErrorCode::kRefused, "{}", ports.error().message);
    address_ = ports->rest;
    grpc_ = std::move(ports->grpc);
    return {};
  }

  Result<> ShowLead() {
    const v1::Server self = Describe();
    reign_->Announce(self.listen(), self.grpc_listen());
    NoteProgress();
    if (options_.pod_name.empty()) return {};
    BERTH_ASSIGN(label_, LabelAsLeader(loop_, options_, install_id_));
    return {};
  }

  void NoteProgress() {
    reign_->NoteProgress();
    progress_ = loop_.After(std::chrono::seconds(1), [this] { NoteProgress(); });
  }

  const ServerOptions& options_;
  const StateFolder& folder_;
  const monitor::ProcessFacts facts_ = FactsOf(options_, folder_);
  monitor::Exporter* const exporter_;
  Reign* const reign_;
  std::unique_ptr<Standby>& standby_;
  const Simulation* const simulation_;
  net::EventLoop loop_;
  ConfigWatcher config_;
  Subscription signals_;

  control::StoredState stored_;
  std::string install_id_;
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

  Subscription progress_;
  Subscription label_;
  Subscription last_commit_deadline_;
  Result<> outcome_;
};

// Before the folder is touched, or another server's lead waited for.
Result<> CheckConfigFile(const ServerOptions& options, const StateFolder& folder) {
  ManualLoop unused;
  BERTH_ASSIGN(const v1::Config config, WatchConfig(unused, options, folder).Read());
  return CheckWebhooks(config);
}

}  // namespace

Result<> RunServer(ServerOptions options, const Simulation* simulation) {
  BERTH_ASSIGN(const StopSignal stop, StopSignal::Block());
  const bool was_deposed = SucceedsBlownFuse();
  if (was_deposed) LogWarning("the lead is lost, so this server starts afresh; jobs go on");
  RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(options.state));
  if (!was_deposed) BERTH_TRY(CheckConfigFile(options, folder));
  // Released last, so that the next server finds nothing of this one at work.
  BERTH_ASSIGN(const Fd lock,
               ClaimStateFolder(folder, options.service.tenancy == control::Tenancy::kShared));
  BERTH_TRY(CheckDatabaseChange(folder, options.database.has_value()));
  BERTH_ASSIGN(const auto exporter, OpenExporter(options, folder));
  const auto serve = [&](Reign* reign, std::unique_ptr<Standby> standby) {
    std::optional<Server> server;
    const auto open = [&](Server::ConfigSource source) {
      return server.emplace(options, folder, stop, exporter.get(), reign, standby, simulation)
          .Open(source);
    };
    Result<> opened = open(Server::ConfigSource::kFile);
    // A file that the last leader refused must not keep this one from taking over.
    const bool is_refused = !opened && opened.error().code != ErrorCode::kUnavailable;
    if (is_refused && reign != nullptr && open(Server::ConfigSource::kStored)) opened = {};
    return opened ? server->Run() : opened;
  };
  return options.database ? StandByThenLead(options, folder, stop, serve) : serve(nullptr, nullptr);
}

}  // namespace berth::daemon
