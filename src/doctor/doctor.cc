#include "doctor/doctor.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "cli/connection.h"
#include "cli/saved_servers.h"
#include "cli/services.h"
#include "cli/terminal.h"
#include "doctor/cluster_checks.h"
#include "doctor/file_checks.h"
#include "doctor/gpu_checks.h"
#include "doctor/server_checks.h"
#include "doctor/storage_checks.h"
#include "schema/json.h"
#include "schema/names.h"
#include "store/backup.h"

namespace berth::doctor {
namespace {

Result<> CheckDoctorFlags(const Flags& flags) {
  if (!flags.output.empty() && flags.output != "table" && flags.output != "json") {
    return Invalid("--output is table or json");
  }
  if (flags.setup.backend.empty()) return {};
  const Result<> known = schema::CheckChoice(flags.setup.backend, {"local", "kubernetes", "none"});
  return known ? known : Invalid("--backend: {}", known.error().message);
}

bool IsThere(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// As other verbs do. But a service that is down, or an agent, is not passed over for a folder that
// this account has never used.
Result<cli::Client> FindInstallation(const Flags& flags) {
  cli::Invocation invocation;
  if (!flags.state.empty()) invocation.flags["state"] = {flags.state};
  if (!flags.server.empty()) invocation.flags["server"] = {flags.server};
  BERTH_ASSIGN(cli::Client client, cli::Client::For(invocation, cli::StartServer::kNever));
  const bool is_named = !flags.state.empty() || !cli::Variable("BERTH_HOME").empty();
  if (is_named || client.folder() == nullptr || IsThere(client.folder()->database())) return client;
  const cli::SystemService* service = cli::FindServiceInUse();
  if (service == nullptr) return client;
  invocation.flags = {{"state", {service->folder}}};
  return cli::Client::For(invocation, cli::StartServer::kNever);
}

// Adds what the folder, its holder and the environment say. Gives whether the holder is known.
bool CompleteSetup(const StateFolder& folder, Setup& setup, Findings& findings) {
  const int holder = TakeFromHolder(folder, setup);
  if (setup.config.empty() && IsThere(folder.config())) setup.config = folder.config();
  if (const char* url = std::getenv("BERTH_DATABASE"); url != nullptr && setup.database.empty()) {
    setup.database = url;
  }
  if (holder != 0) {
    findings.Ok("flags", fmt::format("taken from the running {}, pid {}",
                                     setup.is_agent ? "agent" : "server", holder));
  } else if (cli::IsHeld(folder)) {
    findings.Warn("flags", "those of the process that holds the folder are not known",
                  "run this as its user, and in its container if it has one; or give its flags");
  }
  return holder != 0;
}

// Such a server leaves the folder's own database empty, or as `berth server move` left it.
bool SharesDatabase(const StateFolder& folder) {
  std::error_code failure;
  const uintmax_t size = std::filesystem::file_size(folder.database(), failure);
  if (failure) return cli::IsHeld(folder);
  return size == 0 || (cli::IsHeld(folder) && store::WasMoved(folder.database()));
}

bool IsClosed(const StateFolder& folder) {
  return IsThere(folder.path()) && access(folder.path().c_str(), R_OK) != 0;
}

// As a shared server's folder is for its users.
bool ServesButIsClosed(const StateFolder& folder) {
  return IsClosed(folder) &&
         (cli::EnabledServiceOn(folder) != nullptr || cli::Connection::ToSocket(folder.socket()));
}

void CheckAgent(const StateFolder& folder, Findings& findings) {
  if (IsClosed(folder)) return findings.Skip("agent", "only its own account sees whether it runs");
  if (cli::IsHeld(folder)) {
    return findings.Ok("agent", "it runs; its log and `berth agents` say whether it is connected");
  }
  if (const cli::SystemService* service = cli::EnabledServiceOn(folder)) {
    return findings.Fail("agent", fmt::format("{} is enabled, but does not run", service->unit),
                         service->HowToStart());
  }
  findings.Warn("agent", "none runs on " + folder.path(), "start it: berth agent");
}

// `folder` is null for a server on another machine, of which only what the flags name is checked.
void CheckMachine(const StateFolder* folder, Setup& setup, const AgentConfigRule& agent_rule,
                  Findings& findings) {
  if (folder != nullptr) {
    const cli::SystemService* service = cli::EnabledServiceOn(*folder);
    setup.is_agent =
        IsThere(folder->path() + "/identity") || (service != nullptr && service->is_agent);
  }
  if (folder != nullptr && ServesButIsClosed(*folder)) {
    findings.Skip("state",
                  folder->path() + " is another account's: run this as that one to check it");
    folder = nullptr;
  }
  const bool holder_is_known = folder != nullptr && CompleteSetup(*folder, setup, findings);
  std::optional<v1::Config> config = v1::Config();
  if (!setup.config.empty()) {
    const auto further_rule = [&](const v1::Config& read) {
      return setup.is_agent ? agent_rule(read, setup.has_cluster()) : Result<>();
    };
    config = CheckConfigFile(setup.config, further_rule, findings);
  } else if (folder != nullptr) {
    findings.Ok("config", "there is no config file, so the defaults hold");
  }
  if (folder != nullptr) {
    CheckStateFolder(*folder, setup, holder_is_known, findings);
    CheckDisk(*folder, findings);
  }
  if (!setup.is_agent && setup.database.empty() && folder != nullptr && SharesDatabase(*folder)) {
    findings.Warn("database", "the server's PostgreSQL is not checked, since its URL is not known",
                  "set BERTH_DATABASE as the server has it");
  } else if (!setup.is_agent && (folder != nullptr || !setup.database.empty())) {
    CheckDatabase(folder == nullptr ? "" : folder->database(), setup.database, findings);
  }
  if (!setup.tls_cert.empty() || !setup.tls_key.empty()) CheckTlsFiles(setup, findings);
  if (setup.has_cluster()) {
    CheckCluster(setup, config.value_or(v1::Config()), findings);
  } else if (folder != nullptr && setup.backend != "none") {
    CheckGpus(config.value_or(v1::Config()).machine(), findings);
  }
}

}  // namespace

Result<bool> Run(Flags flags, const AgentConfigRule& agent_rule) {
  BERTH_TRY(CheckDoctorFlags(flags));
  std::signal(SIGPIPE, SIG_IGN);
  Result<cli::Client> client = FindInstallation(flags);
  if (!client && client.error().field == cli::kMisuseField) return std::unexpected(client.error());

  Findings findings;
  CheckPrograms(findings);
  CheckMachine(client ? client->folder() : nullptr, flags.setup, agent_rule, findings);
  if (!client) {
    findings.Fail("server", client.error().message, "give --server or --state");
  } else if (flags.setup.is_agent) {
    CheckAgent(*client->folder(), findings);
  } else {
    CheckServer(*client, findings);
  }
  BERTH_TRY(cli::Print(flags.output == "json"
                           ? schema::ToJson(findings.diagnosis(), /*indented=*/true)
                           : findings.Text()));
  return findings.diagnosis().healthy();
}

}  // namespace berth::doctor
