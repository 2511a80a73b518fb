#pragma once

// What load balancers, kubelets and clients may ask without a token.

#include <string>
#include <string_view>

#include "api/methods.h"
#include "net/http_server.h"

namespace berth::api {

// The values of Server.standing.
inline constexpr std::string_view kLeader = "leader";
inline constexpr std::string_view kStandby = "standby";

// What a standby answers in place of doing anything.
std::string DescribeStandby(const v1::Server& server);

// False, and nothing is sent, if `request` is no probe.
bool AnswerProbe(const net::ServerRequest& request, const Host& host, net::ServerReply& reply);

}  // namespace berth::api
