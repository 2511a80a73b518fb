#pragma once

#include <string>

#include "base/state_folder.h"

namespace berth::doctor {

// How a server or an agent is started, as far as the checks depend on it.
struct Setup {
  std::string config;
  std::string database;
  std::string tls_cert;
  std::string tls_key;
  std::string backend;
  std::string kubeconfig;
  std::string kube_context;
  std::string lease;
  std::string pod;
  bool observe = false;

  bool is_agent = false;
  // Known only of one that runs.
  bool shared = false;

  bool has_cluster() const {
    return backend == "kubernetes" ||
           (backend.empty() && (!kubeconfig.empty() || !kube_context.empty()));
  }
};

// Fills what `setup` leaves empty from the command line of the process that holds the folder. Gives
// its pid, or 0 if there is none, it is another account's, or it cannot be seen from here.
int TakeFromHolder(const StateFolder& folder, Setup& setup);

}  // namespace berth::doctor
