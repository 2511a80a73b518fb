#include "daemon/monitoring.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>

#include "base/log.h"
#include "monitor/letter.h"
#include "schema/names.h"

namespace berth::daemon {
namespace {

// They would write lines of their own form to standard error. What they call an error is mostly a
// peer's, such as a failed handshake.
void TakeOverLibrariesLogs() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    WriteLog(entry->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kInfo,
             fmt::format("gRPC: {}", entry->message));
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel level, const char* /*file*/,
                                     int /*line*/, const std::string& message) {
    WriteLog(level == google::protobuf::LOGLEVEL_FATAL ? LogLevel::kError : LogLevel::kWarning,
             "protobuf: " + message);
  });
}

}  // namespace

Result<> ApplyLogFlags(const LogFlags& flags) {
  Result<> known = InField("--log-format", schema::CheckChoice(flags.format, {"text", "json"}));
  if (known) {
    known = InField("--log-level",
                    schema::CheckChoice(flags.level, {"debug", "info", "warning", "error"}));
  }
  if (!known) return Invalid("{}: {}", known.error().field, known.error().message);
  ConfigureLog(flags.format == "json" ? LogFormat::kJson : LogFormat::kText,
               flags.level == "debug"     ? LogLevel::kDebug
               : flags.level == "info"    ? LogLevel::kInfo
               : flags.level == "warning" ? LogLevel::kWarning
                                          : LogLevel::kError);
  TakeOverLibrariesLogs();
  return {};
}

monitor::ProcessFacts FactsOf(const ServerOptions& options, const StateFolder& folder) {
  static const Time start_time = WallClock();
  return {start_time, folder.path(), options.tls};
}

Result<std::unique_ptr<monitor::Exporter>> OpenExporter(const ServerOptions& options,
                                                        const StateFolder& folder) {
  // Also without an exporter, since the first call fixes the start time.
  monitor::ProcessFacts facts = FactsOf(options, folder);
  if (!options.metrics_listen) return nullptr;
  auto exporter = std::make_unique<monitor::Exporter>(std::move(facts));
  BERTH_ASSIGN(const net::TcpAddress address, exporter->Listen(*options.metrics_listen));
  LogInfo("metrics are at http://{}/metrics", address.ToString());
  return exporter;
}

Result<> CheckWebhooks(const v1::Config& config) {
  const Result<> usable = monitor::CheckWebhookFiles(config);
  if (usable) return {};
  return Invalid("{}: {}", usable.error().field, usable.error().message);
}

}  // namespace berth::daemon
