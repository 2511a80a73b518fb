#include "control/nodes/readiness.h"

#include <algorithm>
#include <utility>

namespace berth::control {
namespace {

constexpr Duration kPatienceForNodes = std::chrono::seconds(30);
// After a start, work would otherwise go to whichever site answered first.
constexpr Duration kPatienceForOwnSite = std::chrono::seconds(15);
// They dial at least every 10 seconds.
constexpr Duration kPatienceForAgents = std::chrono::seconds(15);

}  // namespace

Readiness::Readiness(Loop& loop, Sites& sites, Task on_patience_over)
    : loop_(loop), sites_(sites), on_patience_over_(std::move(on_patience_over)) {}

void Readiness::WhenReady(Callback<> done) {
  if (ready_) return done({});
  waiting_.push_back(std::move(done));
  if (waiting_.size() > 1) return;
  patience_for_nodes_ = loop_.After(kPatienceForNodes, [this] {
    Answer(Fail(ErrorCode::kUnavailable, "the server is not ready: {}", sites_.Pause()));
  });
}

void Readiness::AwaitAgents() {
  patience_for_agents_ = loop_.After(kPatienceForAgents, [this] {
    patience_for_agents_.reset();
    on_patience_over_();
  });
  Update();
}

void Readiness::OnOwnSiteProblem() {
  if (ready_ || patience_for_own_site_) return;
  patience_for_own_site_ = loop_.After(kPatienceForOwnSite, [this] {
    sites_.StopAwaitingOwn();
    on_patience_over_();
  });
}

bool Readiness::Update() {
  if ((ready_ && !awaits_agents()) || !sites_.Pause().empty()) return false;
  const auto is_back = [](const auto& agent) { return agent.second.site.problem().empty(); };
  if (std::ranges::all_of(sites_.agents(), is_back)) patience_for_agents_.reset();
  if (ready_) return false;
  ready_ = true;
  Answer({});
  return true;
}

void Readiness::Answer(const Result<>& answer) {
  patience_for_nodes_.reset();
  for (const Callback<>& done : std::exchange(waiting_, {})) done(answer);
}

}  // namespace berth::control
