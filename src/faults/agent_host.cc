#include "faults/agent_host.h"

#include <algorithm>

#include "agent/agent.h"

namespace berth::faults {

class AgentHost::Program final : public agent::Dialer {
 public:
  Program(AgentHost& host, Process& process)
      : host_(host),
        process_(process),
        backend_(host.stage(), *host.site(), process),
        membership_(host.identity_, host.pool_,
                    [this](const remote::wire::Identity& identity) -> Result<> {
                      if (process_.Survives()) host_.identity_ = identity;
                      return {};
                    }),
        agent_(
            {.loop = process,
             .backend = backend_,
             .dialer = *this,
             .membership = membership_,
             .boot_clock = [&host] { return host.stage().now(); },
             .name = host.name(),
             .kind = host.site()->is_cluster() ? internal::Site::CLUSTER : internal::Site::MACHINE,
             .give_up = [&host](const Error& why) { host.OnRemoved(why); }},
            {}) {}

  std::unique_ptr<remote::Pipe> Dial(const std::string& bearer) override {
    const auto link = host_.link_ = std::make_shared<Link>(host_.stage(), host_.route_);
    link->Carry(Link::kServerEnd,
                [&server = host_.server_, bearer, link] { server.Accept(bearer, link); });
    return link->Plug(Link::kAgentEnd, process_);
  }
  std::string OwnAddress() const override { return host_.name(); }

 private:
  AgentHost& host_;
  Process& process_;
  SiteBackend backend_;
  agent::Membership membership_;
  agent::Agent agent_;
};

AgentHost::AgentHost(Stage& stage, ServerHost& server, const std::string& name, std::string pool,
                     int nodes)
    : Host(stage, name, std::make_unique<Site>(stage, name, nodes), Kind::kAgentCrash),
      server_(server),
      pool_(std::move(pool)),
      route_(std::make_shared<Route>(
          Route{.latency = stage.dice.Among<Duration>({200us, 5ms, 80ms})})) {}

AgentHost::~AgentHost() = default;

void AgentHost::Break(Kind how) {
  if (!link_) return;
  const size_t end = stage().dice.Below(2);
  const bool both = how == Kind::kLinkReset || (how == Kind::kLinkSilent && stage().dice.OneIn(2));
  for (const size_t each : {end, 1 - end}) {
    how == Kind::kLinkSilent ? link_->Silence(each) : link_->Reset(each);
    if (!both) return;
  }
}

void AgentHost::Partition(Duration length) {
  stage().Note(name(), "is cut off for {}", FormatDuration(length));
  route_->blocked_until = std::max(route_->blocked_until, stage().now() + length);
  stage().Lasts(length, [] {});
}

void AgentHost::Open(Process& process) { program_ = std::make_unique<Program>(*this, process); }

void AgentHost::Close() { program_.reset(); }

void AgentHost::Unplug() {
  if (link_) link_->Silence(Link::kServerEnd);
}

void AgentHost::OnRemoved(const Error& why) {
  if (!process()->Survives()) return;
  stage().Note(name(), "gives up: {}", why.message);
  if (why.code != remote::kRemoved) {
    stage().history.unfinished = fmt::format("agent {} gave up: {}", name(), why.message);
  }
  CutPower(stage().Between(1ms, 3s));
  site()->KillAll();
  site()->RemoveFiles([](const Site::Replica&) { return true; });
  site()->SetDismissed(false);
  identity_.Clear();
}

}  // namespace berth::faults
