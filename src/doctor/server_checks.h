#pragma once

#include "berth/v1/api.pb.h"
#include "cli/client.h"
#include "doctor/findings.h"

namespace berth::doctor {

// Asks the server how it and its pools, agents and nodes are. It only reads.
void CheckServer(cli::Client& client, Findings& findings);

// The parts of that which judge the answers. The server was asked between `asked` and `answered`.
void JudgeServer(const v1::Server& server, Time asked, Time answered, Findings& findings);
void JudgePools(const v1::ListPoolsResponse& pools, Findings& findings);
void JudgeAgents(const v1::ListAgentsResponse& agents, const std::string& server_version,
                 Findings& findings);
void JudgeNodes(const v1::ListNodesResponse& nodes, Findings& findings);

}  // namespace berth::doctor
