#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "kube/write_leave.h"

namespace berth::kube {

// A token, key or certificate, given in place or as a file that may be replaced.
struct Secret {
  std::string data;
  // Wins over `data`.
  std::string path;

  bool empty() const { return data.empty() && path.empty(); }
};

// A program that prints credentials.
struct ExecPlugin {
  std::string api_version;
  std::vector<std::string> argv;
  // Each is NAME=value.
  std::vector<std::string> env;
  std::string install_hint;
  bool wants_cluster_info = false;
  // JSON that the cluster's entry holds for the plugin, or empty.
  std::string cluster_config;
};

// Where an API server is, and who to be there.
struct Access {
  // Where this was read, for messages.
  std::string origin;
  // A URL without a final slash.
  std::string server;
  Secret authorities;
  bool skip_verification = false;
  std::string tls_server_name;
  std::string proxy_url;

  Secret token;
  Secret certificate;
  Secret key;
  std::optional<ExecPlugin> plugin;
  // Each is "Impersonate-...: value".
  std::vector<std::string> impersonation;

  std::string name_space = "default";
  // The client then sends nothing but GET.
  bool read_only = false;
  // Null: the client has one of its own.
  std::shared_ptr<WriteLeave> leave;
};

// With `kubeconfig` and `context` empty: the service account of the pod that this runs in. Outside
// a pod, or with only a context: the files in KUBECONFIG, else ~/.kube/config.
Result<Access> FindAccess(const std::string& kubeconfig, const std::string& context);

// Access through the service account that is mounted at `folder`.
Access ServiceAccountAccess(const std::string& host, const std::string& port,
                            const std::string& folder);

}  // namespace berth::kube
