#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/result.h"
#include "control/service.h"
#include "net/tcp_address.h"
#include "net/tls_identity.h"
#include "store/location.h"

namespace berth::daemon {

inline constexpr std::string_view kLocalBackend = "local";
inline constexpr std::string_view kKubernetesBackend = "kubernetes";
inline constexpr std::string_view kNoBackend = "none";
// Only `berth demo` has it.
inline constexpr std::string_view kSimulatedBackend = "simulated";
inline constexpr const char* kDatabaseVariable = "BERTH_DATABASE";

// The flags of `berth server`, as they were given.
struct ServerFlags {
  std::string state;
  std::string config;
  std::string listen;
  std::string grpc_listen;
  std::string metrics_listen;
  std::string tls_cert;
  std::string tls_key;
  bool insecure = false;
  std::string backend;
  std::string kubeconfig;
  std::string kube_context;
  std::string lease;
  bool observe = false;
  bool single_user = false;
  bool shared = false;
  std::string database;
  std::string takeover;
  std::string pod;

  std::string database_variable;
  std::string password_variable;
};

// What the flags come to.
struct ServerOptions {
  std::string state;
  // Empty: the one in the state folder, while there is one.
  std::string config;
  std::optional<net::TcpAddress> listen;
  std::optional<net::TcpAddress> grpc_listen;
  std::optional<net::TcpAddress> metrics_listen;
  std::optional<net::TlsIdentity> tls;
  std::string backend;
  std::string kubeconfig;
  std::string kube_context;
  std::string lease_namespace = "kube-system";
  std::string lease_name = "berth";
  bool observe = false;
  control::ServiceOptions service;
  // Unset: the SQLite file in the state folder.
  std::optional<store::Location> database;
  // How long after its leader's last sign of life a standby takes over.
  Duration term = std::chrono::seconds(7);
  // The pod that this server runs in, if it is to be labelled while it leads.
  std::string pod_namespace;
  std::string pod_name;
};

// Empty if it is unset. It is wiped from this process's environment, where jobs could find it.
std::string TakeVariable(const char* name);
void TakeVariables(ServerFlags& flags);
// Blanks a --database that holds a password, which every account could read in the process list.
void HidePassword(std::span<char*> argv);

internal::Site::Accounts AccountsOf(control::Tenancy tenancy);

// Refuses flags that contradict each other, do nothing, or would expose tokens.
Result<ServerOptions> ResolveFlags(const ServerFlags& flags, uint32_t own_uid);

}  // namespace berth::daemon
