#pragma once

#include <string>
#include <vector>

#include "backends/local/engine.h"
#include "base/result.h"
#include "berth/internal/backend.pb.h"
#include "shim/protocol.h"

namespace berth::backends::local {

struct ContainerSetting {
  const Engine& engine;
  // The path of berth-shim.
  std::string shim;
  // A folder whose config.json has no logins, for jobs that may not use the engine's own.
  std::string no_logins;
  // The replica's, as nvidia-smi names them.
  std::vector<std::string> gpus;
  // Of the process that runs the engine.
  uint32_t uid = 0;
  // As from GangFolders, or empty.
  std::string gang_folder;
};

// Turns the launch of a role that has an image into one of its container. It fails for what no
// engine can be told.
Result<shim::Launch> PutInContainer(shim::Launch launch, const internal::Start::Role& role,
                                    const ContainerSetting& setting);

}  // namespace berth::backends::local
