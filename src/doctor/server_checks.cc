#include "doctor/server_checks.h"

#include <algorithm>

#include "base/text.h"
#include "base/version.h"
#include "cli/services.h"
#include "schema/timestamps.h"

namespace berth::doctor {
namespace {

constexpr auto kServerPatience = std::chrono::seconds(20);
constexpr Duration kClocksDiffer = std::chrono::seconds(2);
constexpr Duration kClocksFarApart = std::chrono::minutes(1);

void JudgeClock(Time theirs, Time asked, Time answered, Findings& findings) {
  constexpr const char* kSetClocks = "keep both machines' clocks with NTP";
  const Duration off = std::max({theirs - answered, asked - theirs, Duration::zero()});
  if (off < kClocksDiffer) return findings.Ok("server.clock", "it agrees with this machine's");
  const std::string message = fmt::format("it is {} {} this machine's", FormatDuration(off),
                                          theirs > answered ? "ahead of" : "behind");
  off < kClocksFarApart ? findings.Warn("server.clock", message, kSetClocks)
                        : findings.Fail("server.clock", message, kSetClocks);
}

void JudgeStanding(const v1::Server& server, Findings& findings) {
  if (server.standing() == "standby" && server.has_leader()) {
    return findings.Ok(
        "server.scheduling",
        fmt::format("it stands by for {}; run this against that one too", server.leader().host()));
  }
  if (server.problem().empty()) return findings.Ok("server.scheduling", "jobs can start");
  findings.Fail("server.scheduling", "no job can start: " + server.problem(),
                "remove that cause; the server then goes on by itself");
}

void JudgeSilence(const cli::Client& client, const Error& error, Findings& findings) {
  const StateFolder* folder = client.folder();
  if (error.code == ErrorCode::kUnauthenticated || error.code == ErrorCode::kDenied) {
    return findings.Fail("server.access", error.message,
                         "get a token from an operator, and give it to `berth login`");
  }
  if (folder != nullptr && !cli::IsHeld(*folder)) {
    if (const cli::SystemService* service = cli::EnabledServiceOn(*folder)) {
      return findings.Fail("server",
                           fmt::format("{} is enabled, but does not answer", service->unit),
                           service->HowToStart());
    }
    return findings.Warn("server", "none runs on " + folder->path(), "start it: berth server");
  }
  findings.Fail("server", error.message,
                folder == nullptr ? "check the address, BERTH_CA_FILE, and that the server runs"
                                  : "wait if it is starting; otherwise read its log");
}

// Nothing if the call failed, which is then a finding of `check`.
template <typename Response>
std::optional<Response> AskServer(cli::Client& client, const char* method,
                                  const cli::Client::Message& request, std::string_view check,
                                  Findings& findings) {
  Result<Response> response = client.Call<Response>(method, request, kServerPatience);
  if (response) return *std::move(response);
  if (response.error().code == ErrorCode::kDenied) {
    findings.Skip(check, response.error().message);
  } else {
    findings.Fail(check, response.error().message, "read the server's log");
  }
  return std::nullopt;
}

void CheckServerNodes(cli::Client& client, Findings& findings) {
  constexpr uint32_t kLargestPage = 1000;
  v1::ListNodesResponse all;
  v1::ListNodesRequest request;
  request.set_page_size(kLargestPage);
  do {
    const auto page =
        AskServer<v1::ListNodesResponse>(client, "ListNodes", request, "server.nodes", findings);
    if (!page) return;
    all.mutable_nodes()->MergeFrom(page->nodes());
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  JudgeNodes(all, findings);
}

}  // namespace

void CheckServer(cli::Client& client, Findings& findings) {
  const Time asked = WallClock();
  const auto server = client.Call<v1::Server>("GetServer", v1::GetServerRequest(), kServerPatience);
  if (!server) return JudgeSilence(client, server.error(), findings);
  JudgeServer(*server, asked, WallClock(), findings);
  if (server->standing() == "standby") return;
  if (const auto agents = AskServer<v1::ListAgentsResponse>(
          client, "ListAgents", v1::ListAgentsRequest(), "server.agents", findings)) {
    JudgeAgents(*agents, server->version(), findings);
  }
  const auto pools = AskServer<v1::ListPoolsResponse>(client, "ListPools", v1::ListPoolsRequest(),
                                                      "server.pools", findings);
  // Both wait until the nodes are known, so a failure would only be repeated.
  if (!pools) return;
  JudgePools(*pools, findings);
  CheckServerNodes(client, findings);
}

void JudgeServer(const v1::Server& server, Time asked, Time answered, Findings& findings) {
  if (server.version() == kVersion) {
    findings.Ok("server", fmt::format("Berth {} answers, with the {} backend", server.version(),
                                      server.backend()));
  } else {
    findings.Warn("server",
                  fmt::format("it is Berth {}, and this program {}", server.version(), kVersion),
                  "upgrade the older one, or restart a server that was upgraded");
  }
  const std::string caller =
      fmt::format("you are {}, with the role {}", server.user(), server.role());
  if (server.has_expire_time()) {
    findings.JudgeExpiry("server.access", caller + "; your token",
                         schema::FromTimestamp(server.expire_time()),
                         "get a new token, and give it to `berth login`");
  } else if (!server.user().empty()) {  // a standby knows no caller
    findings.Ok("server.access", caller);
  }
  if (server.has_time())
    JudgeClock(schema::FromTimestamp(server.time()), asked, answered, findings);
  if (server.has_certificate_expiry()) {
    findings.JudgeExpiry("server.tls", "the certificate that it serves",
                         schema::FromTimestamp(server.certificate_expiry()),
                         "replace the files of --tls-cert and --tls-key");
  }
  JudgeStanding(server, findings);
  if (server.config_problem().empty()) {
    findings.Ok("server.config", "its config is in force");
  } else {
    findings.Fail("server.config", "it refuses its config file: " + server.config_problem(),
                  "correct the file; until then the former config is in force");
  }
  for (const std::string& problem : server.bridge_problems()) {
    findings.Fail("server.bridges", problem, "mend that, or take the bridge out of the config");
  }
  for (const std::string& problem : server.webhook_problems()) {
    findings.Fail("server.webhooks", problem,
                  "mend the receiver or its URL; notices are kept until giveUpAfter");
  }
}

void JudgePools(const v1::ListPoolsResponse& pools, Findings& findings) {
  for (const v1::Pool& pool : pools.pools()) {
    if (pool.health() == "healthy" && pool.message().empty()) continue;
    const std::string message =
        fmt::format("pool {} is {}: {}", pool.name(), pool.health(), pool.message());
    if (pool.health() == "healthy") {
      findings.Warn("server.pools", message, "correct the pool's nodeSelector, or label its nodes");
    } else {
      findings.Fail("server.pools", message,
                    pool.health() == "offline" ? "start its agents, or restore their link"
                                               : "mend that cause; the pool then recovers");
    }
  }
  if (findings.Has("server.pools")) return;
  findings.Ok("server.pools", Count(pools.pools_size(), "healthy pool"));
}

void JudgeAgents(const v1::ListAgentsResponse& agents, const std::string& server_version,
                 Findings& findings) {
  Findings::Items idle;
  Findings::Items other_version;
  for (const v1::Agent& agent : agents.agents()) {
    if (!agent.connected() || !agent.problem().empty()) {
      idle.push_back(fmt::format("{}: {}", agent.name(),
                                 agent.problem().empty() ? "not connected" : agent.problem()));
    } else if (agent.version() != server_version) {
      other_version.push_back(fmt::format("{}: {}", agent.name(), agent.version()));
    }
  }
  const std::string all = Count(agents.agents_size(), "agent");
  if (!idle.empty()) {
    findings.Warn("server.agents", fmt::format("no work goes to {} of {}", idle.size(), all),
                  "read their logs and run `berth doctor` on their machines, or remove them", idle);
  }
  if (!other_version.empty()) {
    findings.Warn("server.agents",
                  fmt::format("another version runs on {} of {}", other_version.size(), all),
                  "upgrade them to " + server_version, other_version);
  }
  if (!findings.Has("server.agents") && !agents.agents().empty()) {
    findings.Ok("server.agents", all + " at work");
  }
}

void JudgeNodes(const v1::ListNodesResponse& nodes, Findings& findings) {
  int ready = 0;
  int gpus = 0;
  Findings::Items troubled;
  for (const v1::Node& node : nodes.nodes()) {
    const std::string& state = node.state();
    if (state == "ready") {
      ++ready;
      gpus += node.gpus_size();
    } else if (state != "cordoned" && state != "drained" && state != "leaving") {
      troubled.push_back(fmt::format("{} is {}: {}", node.name(), state, node.message()));
    }
  }
  const std::string message = fmt::format("{} of {} ready, with {}", ready,
                                          Count(nodes.nodes_size(), "node"), Count(gpus, "GPU"));
  if (!troubled.empty()) {
    return findings.Warn("server.nodes", message,
                         "repair them; `berth nodes resume NODE` ends a quarantine", troubled);
  }
  if (ready > 0) return findings.Ok("server.nodes", message);
  findings.Warn("server.nodes", message,
                "add nodes or agents, or resume some, unless pools grow on demand");
}

}  // namespace berth::doctor
