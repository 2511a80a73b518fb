#include "api/probes.h"

#include "api/http_calls.h"
#include "api/routes.h"
#include "base/text.h"

namespace berth::api {

std::string DescribeStandby(const v1::Server& server) {
  const std::string text = "this server is a standby";
  if (!server.problem().empty()) return fmt::format("{}, and {}", text, server.problem());
  if (!server.has_leader()) return text + ", and a leader is taking over";
  return fmt::format("{}: ask the leader, on {} (pid {})", text, Printable(server.leader().host()),
                     server.leader().pid());
}

bool AnswerProbe(const net::ServerRequest& request, const Host& host, net::ServerReply& reply) {
  const std::string_view path = PathOfTarget(request.target);
  if (path != "/healthz" && path != "/readyz" && path != "/leaderz") return false;
  const v1::Server server = path == "/healthz" ? v1::Server() : host.Describe();
  std::string problem = path == "/readyz" ? server.problem() : "";
  if (server.standing() == kStandby && request.target != "/readyz?standby=ok") {
    problem = DescribeStandby(server);
  }
  if (!problem.empty()) {
    const bool binary = request.Header("accept").starts_with(kProtobufType);
    MakeHttpCall(binary ? ReplyForm::kBinary : ReplyForm::kJson, reply)
        ->Fail({ErrorCode::kUnavailable, problem});
    return true;
  }
  // By the epoch a client tells that the server which keeps it waiting has been replaced.
  const bool tells_epoch = path == "/leaderz" && server.has_leader();
  // The CLI asks this first, and so can warn its user at no cost.
  const bool tells_pretence = path == "/leaderz" && server.backend() == "simulated";
  reply.Send({.content_type = kTextType}, tells_epoch
                                              ? fmt::format("epoch {}\n", server.leader().epoch())
                                          : tells_pretence ? "simulated\n"
                                                           : "ok\n");
  return true;
}

}  // namespace berth::api
