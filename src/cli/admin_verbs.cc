#include <thread>

#include "base/text.h"
#include "berth/v1/api.pb.h"
#include "cli/client.h"
#include "cli/describe.h"
#include "cli/describe_access.h"
#include "cli/table.h"
#include "cli/verbs.h"

namespace berth::cli {
namespace {

constexpr auto kLongestStop = std::chrono::seconds(60);

bool IsGone(const Client& client) {
  if (client.folder() != nullptr) return !IsHeld(*client.folder());
  Client other = client.Another();
  return !other.Connect(Clock::duration::zero()) || other.epoch() != client.epoch();
}

std::string DescribeLeader(const v1::Server& server) {
  if (!server.has_leader()) return server.standing().empty() ? "" : "none now";
  const v1::Leader& leader = server.leader();
  return fmt::format("{}, pid {}{}, in epoch {}", leader.host(), leader.pid(),
                     leader.listen().empty() ? "" : ", on " + leader.listen(), leader.epoch());
}

}  // namespace

Result<int> ListAgents(const Invocation& invocation) {
  v1::ListAgentsRequest request;
  BERTH_TRY(invocation.Fill("pool", request));
  BERTH_ASSIGN(Client client, Client::For(invocation));
  BERTH_ASSIGN(const auto all, client.Call<v1::ListAgentsResponse>("ListAgents", request));
  if (invocation.WantsJson()) return PrintJson(all);
  if (all.agents().empty()) {
    Remark("no agent has joined; `berth agent --help` says how one does");
    return 0;
  }
  Table table(
      {"NAME", "POOL", "KIND", "READY NODES", "FREE GPUS", "JOBS", "HEARD", "VERSION", "PROBLEM"});
  for (const v1::Agent& agent : all.agents()) {
    const auto if_heard = [&agent](const std::string& text) {
      return agent.has_heartbeat_time() ? text : "";
    };
    table.Add({agent.name(), agent.pool(), agent.kind(),
               if_heard(fmt::format("{}/{}", agent.ready_nodes(), agent.nodes())),
               agent.gpus() > 0 ? fmt::format("{}/{}", agent.free_gpus(), agent.gpus()) : "",
               if_heard(std::to_string(agent.running_jobs())),
               if_heard(DescribeTime(agent.heartbeat_time())), agent.version(), agent.problem()});
  }
  return Print(table.Text());
}

Result<int> RemoveAgents(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation));
  int exit_code = 0;
  for (const std::string& name : invocation.operands) {
    v1::RemoveAgentRequest request;
    request.set_name(EscapeRawBytes(name));
    const auto agent = client.Call<v1::Agent>("RemoveAgent", request);
    if (!agent && agent.error().code != ErrorCode::kNotFound) return std::unexpected(agent.error());
    if (!agent) exit_code = 1;
    Remark(!agent
               ? agent.error().message
               : fmt::format(
                     "agent {} is removed{}", agent->name(),
                     agent->connected()
                         ? ""
                         : "; what still runs there stops only when it next reaches the server"));
  }
  return exit_code;
}

Result<int> ServerStatus(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation, StartServer::kNever));
  // How things stand now is the answer, also during a takeover.
  BERTH_TRY(client.Connect(Clock::duration::zero()));
  BERTH_ASSIGN(const auto server, client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  if (invocation.WantsJson()) return PrintJson(server);
  Table table;
  table.AddFact("Server", fmt::format("Berth {}, pid {}, since {}", server.version(), server.pid(),
                                      DescribeTime(server.start_time())));
  table.AddFact("Role", server.standing());
  table.AddFact("Leader", DescribeLeader(server));
  table.AddFact("Database", server.database());
  table.AddFact("Backend", server.backend());
  if (client.folder() != nullptr) table.AddFact("State", client.folder()->path());
  table.AddFact("REST", server.listen());
  table.AddFact("gRPC", server.grpc_listen());
  if (!server.user().empty()) table.AddFact("You", DescribeCaller(server));
  table.AddFact("Problem", server.problem());
  table.AddFact("Config refused", server.config_problem());
  for (const std::string& problem : server.bridge_problems()) table.AddFact("Bridge", problem);
  return Print(table.Text());
}

Result<int> StopServer(const Invocation& invocation) {
  BERTH_ASSIGN(Client client, Client::For(invocation, StartServer::kNever));
  if (const auto connected = client.Connect(); !connected && client.folder() != nullptr &&
                                               connected.error().code == ErrorCode::kUnavailable &&
                                               IsGone(client)) {
    Remark("no server is running on " + client.folder()->path());
    return 0;
  }
  BERTH_ASSIGN(const auto server, client.Call<v1::Server>("StopServer", v1::StopServerRequest()));
  for (const Deadline deadline = Clock::now() + kLongestStop; !IsGone(client);) {
    if (Clock::now() > deadline) {
      return Fail(ErrorCode::kUnavailable, "the server (pid {}) was told to stop, but still runs",
                  server.pid());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  Remark(server.backend() == "simulated"
             ? "the demo has ended"
             : "the server has stopped; running jobs go on, and the next server adopts them");
  return 0;
}

}  // namespace berth::cli
