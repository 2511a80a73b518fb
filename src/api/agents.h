#pragma once

#include "api/tokens.h"
#include "berth/v1/api.pb.h"
#include "control/journal.h"
#include "control/principal.h"
#include "control/roster.h"

namespace berth::api {

// The API's methods for agents. Each is answered once what it reports is durable.
class Agents {
 public:
  Agents(Loop& loop, control::Roster& roster, control::Journal& journal, CheckPool check_pool)
      : loop_(loop), roster_(roster), journal_(journal), check_pool_(std::move(check_pool)) {}

  void List(const control::Principal& caller, const v1::ListAgentsRequest& request,
            const Callback<v1::ListAgentsResponse>& done);
  void Remove(const control::Principal& caller, const v1::RemoveAgentRequest& request,
              const Callback<v1::Agent>& done);

 private:
  Loop& loop_;
  control::Roster& roster_;
  control::Journal& journal_;
  CheckPool check_pool_;
};

}  // namespace berth::api
