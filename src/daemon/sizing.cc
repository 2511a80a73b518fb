#include "daemon/sizing.h"

#include <random>
#include <utility>

#include "backends/kubernetes/providers/providers.h"
#include "base/files.h"
#include "base/log.h"
#include "control/controller.h"
#include "control/views.h"
#include "schema/config_rules_pools.h"
#include "sizer/command_provider.h"
#include "sizer/sizer.h"

namespace berth::daemon {
namespace {

Result<std::string> ReadAgentsCa(const v1::Config& config) {
  if (!config.agents().has_ca_file()) return "";
  Result<std::string> certificates = ReadFile(config.agents().ca_file());
  if (certificates) return certificates;
  return Fail(ErrorCode::kRefused, "agents.caFile: {}", certificates.error().message);
}

// Why this server cannot run the pool's provider. Empty if it can.
std::string_view ProviderObstacle(const ServerOptions& options, const v1::Config& config,
                                  const v1::PoolConfig& pool) {
  if (options.observe) return "a server with --observe adds no machines";
  if (!pool.has_commands() && options.backend != kKubernetesBackend) {
    return "it grows by pods, so start the server with --kubeconfig";
  }
  if (pool.has_placeholders()) return "";
  if (!options.grpc_listen) return "its agents need a way in: start the server with --grpc-listen";
  if (options.database && !config.agents().has_server()) {
    return "its agents must find whichever server leads: list them all in agents.server";
  }
  const std::string address = options.grpc_listen->ToString();
  if (!config.agents().has_server() &&
      (address.starts_with("0.0.0.0:") || address.starts_with("[::]:"))) {
    return "the server listens on every address: give agents.server, the one that agents dial";
  }
  return "";
}

std::vector<v1::Node> ViewNodes(control::Controller& controller) {
  std::vector<v1::Node> nodes;
  for (const core::NodeView& view : controller.scheduler().Nodes()) {
    controller.nodes().Describe(nodes.emplace_back(control::ToNode(view)));
  }
  return nodes;
}

class RealSizing final : public Sizing {
 public:
  explicit RealSizing(const Parts& parts) : parts_(parts) {}

  Result<> Open() {
    std::random_device entropy;
    sizer::Sizer::Options options{
        .install_id = parts_.install_id,
        .seed = uint64_t{entropy()} << 32U | entropy(),
        .make_provider = [this](const v1::Config& config, const v1::PoolConfig& pool) {
          return MakeProvider(config, pool);
        }};
    BERTH_ASSIGN(sizer_, sizer::Sizer::Open(parts_.loop, parts_.service, parts_.roster,
                                            parts_.stored, std::move(options)));
    return {};
  }

  Result<> Check(const v1::Config& config) const override {
    for (const v1::PoolConfig& pool : config.pools()) {
      if (!schema::IsSized(pool)) continue;
      const std::string_view obstacle = ProviderObstacle(parts_.options, config, pool);
      if (obstacle.empty()) continue;
      return Refuse("pools", "pool {} cannot be sized: {}", pool.name(), obstacle);
    }
    BERTH_TRY(ReadAgentsCa(config));
    return sizer_->Check(config);
  }

  void Configure(const v1::Config& config, const std::optional<net::TcpAddress>& grpc) override {
    rendezvous_.server = config.agents().server();
    if (rendezvous_.server.empty() && grpc) rendezvous_.server = grpc->ToString();
    if (Result<std::string> certificates = ReadAgentsCa(config)) {
      rendezvous_.ca_pem = *std::move(certificates);
    } else {
      LogWarning("{}", certificates.error().message);
    }
    sizer_->Configure(config, rendezvous_);
  }

 private:
  // `pool` has passed Check.
  std::unique_ptr<sizer::Provider> MakeProvider(const v1::Config& config,
                                                const v1::PoolConfig& pool) {
    if (pool.has_commands()) {
      return sizer::MakeCommandProvider(parts_.loop, parts_.install_id, config, pool);
    }
    const backends::PodProviderOptions options{
        .kubeconfig = parts_.options.kubeconfig,
        .context = parts_.options.kube_context,
        .install_id = parts_.install_id,
        .leave = parts_.leave,
        .insecure = !parts_.options.tls && !config.agents().has_ca_file(),
        .nodes = [this] { return ViewNodes(parts_.service.controller()); }};
    return pool.has_workers() ? backends::MakeWorkerPods(parts_.loop, options, config, pool)
                              : backends::MakePlaceholders(parts_.loop, options, config, pool);
  }

  Parts parts_;
  sizer::Rendezvous rendezvous_;
  std::unique_ptr<sizer::Sizer> sizer_;
};

}  // namespace

Result<std::unique_ptr<Sizing>> Sizing::Open(const Parts& parts) {
  auto sizing = std::make_unique<RealSizing>(parts);
  BERTH_TRY(sizing->Open());
  return sizing;
}

}  // namespace berth::daemon
