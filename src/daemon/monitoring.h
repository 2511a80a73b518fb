#pragma once

// What the flags and the config come to for logs, metrics and webhooks.

#include <memory>
#include <string>

#include "base/state_folder.h"
#include "daemon/server_options.h"
#include "monitor/exporter.h"

namespace berth::daemon {

struct LogFlags {
  std::string format = "text";
  std::string level = "info";
};

Result<> ApplyLogFlags(const LogFlags& flags);

monitor::ProcessFacts FactsOf(const ServerOptions& options, const StateFolder& folder);
// Null without --metrics-listen.
Result<std::unique_ptr<monitor::Exporter>> OpenExporter(const ServerOptions& options,
                                                        const StateFolder& folder);

// Refuses a config whose webhooks name a file that cannot be used.
Result<> CheckWebhooks(const v1::Config& config);

}  // namespace berth::daemon
