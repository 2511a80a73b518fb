#pragma once

#include <map>
#include <string>

#include "backends/kubernetes/in_pod/shim_copy.h"
#include "backends/kubernetes/in_pod/turnstile.h"
#include "backends/kubernetes/kubernetes_backend.h"
#include "backends/upload_cache.h"
#include "kube/client.h"
#include "kube/credentials.h"

namespace berth::backends::kubernetes {

// What all attempts share for reaching into their pods. It must outlive them.
struct PodTools {
  PodTools(kube::Client& client, const KubernetesOptions& options, control::Backend::EventSink emit)
      : credentials(client.loop(), client.access()),
        uploads(client.loop(), options.uploads, std::move(emit)),
        shim_path(options.shim),
        unpack_turns(client.loop(), 8),
        signal_turns(client.loop(), 64) {}

  // Only the jobs that need it have it read, or suffer if that fails.
  const Result<ShimCopy>& Shim() {
    if (!shim || !*shim) shim = ShimCopy::Load(shim_path);
    return *shim;
  }

  kube::Credentials credentials;
  UploadCache uploads;
  const std::string shim_path;
  std::optional<Result<ShimCopy>> shim;
  // By namespace: until when its shared ConfigMap is taken to be there.
  std::map<std::string, Time> shim_present_until;
  // By namespace too, so that one which refuses it holds up no other.
  std::map<std::string, Turnstile> shim_turns;
  Turnstile unpack_turns;
  Turnstile signal_turns;
};

}  // namespace berth::backends::kubernetes
