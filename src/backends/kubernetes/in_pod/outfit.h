#pragma once

// What a replica's pod needs beyond its manifest for uploads, srun, warnings, attaching and
// readiness.

#include <string>
#include <string_view>

#include "backends/gang.h"
#include "backends/kubernetes/names.h"

namespace berth::backends::kubernetes {

// The init container that waits while an upload is unpacked.
inline constexpr std::string_view kSyncContainer = "berth-sync";
// Paths in a pod.
inline constexpr const char* kShimProgram = "/.berth/berth-shim";
inline constexpr const char* kWorkFolder = "/berth/work";
inline constexpr const char* kUnpackedMark = "/berth/sync/done";

// Its pods cannot start without the shim.
inline bool NeedsShim(const internal::Start& start) { return start.has_upload() || HasGang(start); }

// Any other pod mounts this ConfigMap if it is there, which it is not until a warning is
// due. So other jobs neither depend on the shim nor pay for copying it.
inline std::string LateShimName(const Site& site) { return site.Name() + "-shim"; }

inline bool TakesAttach(const internal::Start& start, int replica) {
  return replica == 0 && (start.stdin() || start.tty());
}

// Where its peers reach the replica.
uint32_t ReplicaPort(const internal::Start& start, int replica);

// `pod` and the result are JSON. `shared_shim` names the ConfigMap for a job that needs it.
std::string FitOut(std::string_view pod, const Site& site, const internal::Start& start,
                   int replica, std::string_view shared_shim);

}  // namespace berth::backends::kubernetes
