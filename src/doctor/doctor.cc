#include "doctor/doctor.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "cli/connection.h"
#include "cli/terminal.h"
#include "doctor/cluster_checks.h"
#include "doctor/file_checks.h"
#include "doctor/gpu_checks.h"
#include "doctor/server_checks.h"
#include "doctor/storage_checks.h"
#include "schema/json.h"
#include "schema/names.h"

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

// Adds what the folder, its holder and the environment say. Gives whether the holder is known.
bool CompleteSetup(const StateFolder& folder, Setup& setup, Findings& findings) {
  const int holder = TakeFromHolder(folder, setup);
  const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
  setup.is_agent |= exists(folder.path() + "/identity");
  if (setup.config.empty() && exists(folder.config())) setup.config = folder.config();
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

// A server that runs has filled its own database, if it has one.
bool SharesDatabase(const StateFolder& folder) {
  std::error_code failure;
  const uintmax_t size = std::filesystem::file_size(folder.database(), failure);
  return (failure || size == 0) && cli::IsHeld(folder);
}

// As a shared server's folder is for its users.
bool ServesButIsClosed(const StateFolder& folder) {
  return access(folder.path().c_str(), R_OK) != 0 && cli::Connection::ToSocket(folder.socket());
}

// `folder` is null for a server on another machine, of which only what the flags name is checked.
void CheckMachine(const StateFolder* folder, Setup& setup, Findings& findings) {
  if (folder != nullptr && ServesButIsClosed(*folder)) {
    findings.Skip("state",
                  folder->path() + " is another account's: run this as that one to check it");
    folder = nullptr;
  }
  const bool holder_is_known = folder != nullptr && CompleteSetup(*folder, setup, findings);
  std::optional<v1::Config> config = v1::Config();
  if (!setup.config.empty()) {
    config = CheckConfigFile(setup.config, findings);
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

Result<bool> Run(Flags flags) {
  BERTH_TRY(CheckDoctorFlags(flags));
  std::signal(SIGPIPE, SIG_IGN);
  cli::Invocation invocation;
  if (!flags.state.empty()) invocation.flags["state"] = {flags.state};
  if (!flags.server.empty()) invocation.flags["server"] = {flags.server};
  Result<cli::Client> client = cli::Client::For(invocation, cli::StartServer::kNever);
  if (!client && client.error().field == cli::kMisuseField) return std::unexpected(client.error());

  Findings findings;
  CheckPrograms(findings);
  CheckMachine(client ? client->folder() : nullptr, flags.setup, findings);
  if (!client) {
    findings.Fail("server", client.error().message, "give --server or --state");
  } else if (flags.setup.is_agent) {
    findings.Skip("server", "this is an agent's folder: its server knows how it is");
  } else {
    CheckServer(*client, findings);
  }
  BERTH_TRY(cli::Print(flags.output == "json"
                           ? schema::ToJson(findings.diagnosis(), /*indented=*/true)
                           : findings.Text()));
  return findings.diagnosis().healthy();
}

}  // namespace berth::doctor
