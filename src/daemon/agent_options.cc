#include "daemon/agent_options.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "daemon/server_options.h"
#include "schema/names.h"

namespace berth::daemon {
namespace {

using internal::Site;

// By its spelling alone, so that no name server decides whether a token travels in plain text.
bool IsLoopbackHost(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return host.starts_with("127.");
  return host == "localhost" || host == "[::1]";
}

Result<std::string> HostOf(std::string_view address) {
  const size_t colon = address.rfind(':');
  std::string host(address.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (colon == std::string::npos || host.empty() || (host.contains(':') && !bracketed) ||
      host.contains('/') || ParseNumber<uint16_t>(address.substr(colon + 1)).value_or(0) == 0) {
    return Invalid(
        "--server takes the HOST:PORT of the server's --grpc-listen, as in berth.example.com:8421, "
        "and not \"{}\"",
        Printable(address));
  }
  return host;
}

// All the servers get the credential, so all are held to the strictest terms of any.
Result<agent::ServerAccess> ResolveServer(const AgentFlags& flags) {
  agent::ServerAccess access{.is_loopback = true};
  for (const std::string_view address : Split(flags.server, ',')) {
    BERTH_ASSIGN(const std::string host, HostOf(access.addresses.emplace_back(Trim(address))));
    access.is_loopback &= IsLoopbackHost(host);
  }
  if (flags.insecure && !flags.ca_file.empty()) {
    return Invalid("--insecure is for a server without TLS: drop it or --ca-file");
  }
  if (flags.insecure) return access;
  const std::string& file = flags.ca_file.empty() ? flags.ca_file_variable : flags.ca_file;
  BERTH_ASSIGN(access.ca_pem, file.empty() ? Result<std::string>(flags.ca_text) : ReadFile(file));
  const bool has_ca = !file.empty() || !flags.ca_text.empty();
  if (has_ca && !access.ca_pem.contains("-----BEGIN CERTIFICATE-----")) {
    return Invalid("{} has no certificate in PEM form", file.empty() ? "BERTH_CA" : file);
  }
  access.tls = has_ca || !access.is_loopback;
  return access;
}

}  // namespace

void TakeVariables(AgentFlags& flags) {
  flags.token = TakeVariable("BERTH_TOKEN");
  flags.ca_file_variable = TakeVariable("BERTH_CA_FILE");
  flags.ca_text = TakeVariable("BERTH_CA");
  flags.config_text = TakeVariable("BERTH_AGENT_CONFIG");
  // Left from starting a server in the same shell, it would show in /proc to this account's jobs.
  TakeVariable(kDatabaseVariable);
}

Result<AgentOptions> ResolveFlags(const AgentFlags& flags, uint32_t own_uid) {
  if (flags.backend == kNoBackend) return Invalid("an agent's backend is local or kubernetes");
  // These mean what they do to a server.
  BERTH_ASSIGN(const ServerOptions common,
               ResolveFlags(ServerFlags{.backend = flags.backend,
                                        .kubeconfig = flags.kubeconfig,
                                        .kube_context = flags.kube_context,
                                        .lease = flags.lease,
                                        .single_user = flags.single_user || flags.worker,
                                        .shared = flags.shared},
                            own_uid));
  AgentOptions options{.token = std::string(Trim(flags.token)),
                       .state = flags.state,
                       .config = flags.config,
                       .config_text = flags.config_text,
                       .name = flags.name,
                       .kind = flags.worker ? Site::WORKER : Site::MACHINE,
                       .accounts = AccountsOf(common.service.tenancy),
                       .kubeconfig = flags.kubeconfig,
                       .kube_context = flags.kube_context,
                       .lease_namespace = common.lease_namespace,
                       .lease_name = common.lease_name};
  BERTH_ASSIGN(options.server, ResolveServer(flags));
  if (common.backend == kKubernetesBackend) {
    if (flags.worker || flags.single_user || flags.shared) {
      return Invalid("--single-user, --shared and --worker are for a machine, and not a cluster");
    }
    options.kind = Site::CLUSTER;
  }
  if (!std::ranges::all_of(options.token, [](char each) { return each > ' ' && each <= '~'; })) {
    return Invalid("BERTH_TOKEN has a character that no token has: set it to just the token");
  }
  if (!flags.config.empty() && !flags.config_text.empty()) {
    return Invalid("--config and BERTH_AGENT_CONFIG both give a config: drop one");
  }
  if (const Result<> named = schema::CheckName(flags.name); !named && !flags.name.empty()) {
    return Invalid("--name: {}", named.error().message);
  }
  return options;
}

Result<> CheckAgentConfig(const v1::Config& config, Site::Kind kind) {
  const bool is_cluster = kind == Site::CLUSTER;
  const std::vector<std::string> allowed =
      is_cluster ? std::vector<std::string>{"kubernetes", "registries"}
                 : std::vector<std::string>{"machine"};
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Config::GetReflection()->ListFields(config, &fields);
  for (const auto* field : fields) {
    if (field->name() == "version" || std::ranges::count(allowed, field->name()) > 0) continue;
    return Invalid("{}: the config of an agent for a {} has only {}; the rest is the server's",
                   field->name(), is_cluster ? "cluster" : "machine", Enumerate(allowed));
  }
  if (!config.kubernetes().scheduler_names().empty() || !config.kubernetes().namespaces().empty()) {
    return Invalid(
        "kubernetes: an agent schedules no pods that others made: drop schedulerNames and "
        "namespaces");
  }
  return {};
}

}  // namespace berth::daemon
