#include "api/agents.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "control/audit.h"

namespace berth::api {

void Agents::List(const control::Principal&, const v1::ListAgentsRequest& request,
                  const Callback<v1::ListAgentsResponse>& done) {
  v1::ListAgentsResponse response;
  for (v1::Agent& agent : roster_.Agents()) {
    if (request.pool().empty() || agent.pool() == request.pool()) {
      *response.add_agents() = std::move(agent);
    }
  }
  if (response.agents().empty() && !request.pool().empty()) {
    const Result<> known = InField("pool", check_pool_(request.pool()));
    if (!known) return done(std::unexpected(known.error()));
  }
  // A store that refuses writes is when an operator needs this most.
  if (!journal_.problem().empty()) return done(std::move(response));
  journal_.WhenDurable([response = std::move(response), done] { done(response); });
}

void Agents::Remove(const control::Principal& caller, const v1::RemoveAgentRequest& request,
                    const Callback<v1::Agent>& done) {
  const std::vector<v1::Agent> agents = roster_.Agents();
  const auto found = std::ranges::find(agents, request.name(), &v1::Agent::name);
  if (found == agents.end()) {
    return done(Fail(ErrorCode::kNotFound, "there is no agent \"{}\": `berth agents` lists them",
                     Printable(request.name())));
  }
  LogInfo("{} removed agent {}", caller.name, found->name());
  control::Audit(journal_, caller, {"RemoveAgent", found->name()}, loop_.Now());
  roster_.Dismiss(found->name());
  journal_.WhenDurable([agent = *found, done] { done(agent); });
}

}  // namespace berth::api
