#include "faults/server_host.h"

#include "base/check.h"

namespace berth::faults {

Server::Server(Stage& stage, Disk& disk, Site* site, Process& loop, const v1::Config& config)
    : process(loop),
      store(stage, disk, loop),
      backend(site == nullptr ? nullptr : std::make_unique<SiteBackend>(stage, *site, loop)),
      fleet(loop, backend.get(), "install") {
  const control::StoredState stored = store.Load().value();
  BERTH_CHECK(fleet.Restore(stored));
  service = control::Service::Open(loop, store, fleet, stored, config,
                                   {.tenancy = control::Tenancy::kSingleUser})
                .value();
  fleet.Attach(service->journal());
}

void ServerHost::Configure(v1::Config config) {
  config_ = std::move(config);
  ++stage().tally[Kind::kReconfigure];
  if (!server_) return;
  process()->Post([this] { BERTH_CHECK(server_->service->Configure(config_)); });
}

void ServerHost::FillDisk(Duration length) {
  stage().Note(name(), "its disk is full for {}", FormatDuration(length));
  ++disk_.fillers;
  stage().Lasts(length, [this] { --disk_.fillers; });
}

void ServerHost::Accept(const std::string& bearer, const std::shared_ptr<Link>& link) {
  if (!server_) return link->Reset(Link::kAgentEnd);
  links_.push_back(link);
  process()->Post([this, bearer, link] {
    std::unique_ptr<remote::Pipe> pipe = link->Plug(Link::kServerEnd, *process());
    const std::optional<Result<std::string>> known = server_->fleet.Recognise(bearer);
    if (!known)
      return server_->fleet.Accept({.find_pool = [bearer] { return bearer; }}, std::move(pipe));
    if (!*known) return pipe->Refuse(known->error());
    server_->fleet.Accept({.hash = known->value()}, std::move(pipe));
  });
}

void ServerHost::Open(Process& process) {
  server_.emplace(stage(), disk_, site(), process, config_);
}

void ServerHost::Close() {
  server_->store.OnCrash();
  server_.reset();
  links_.clear();
}

void ServerHost::Unplug() {
  for (const std::weak_ptr<Link>& each : links_) {
    if (const auto link = each.lock()) link->Silence(Link::kAgentEnd);
  }
}

void ServerHost::SendRequest(const std::function<void(Server&)>& request) {
  const int copies = stage().Strikes(Kind::kRequestRepeated, 6, "client") ? 2 : 1;
  for (int i = 0; i < copies; ++i) {
    Transmit(Kind::kRequestLost, Kind::kRequestLate, [this, request] {
      if (server_) process()->Post([this, request] { request(*server_); });
    });
  }
}

void ServerHost::Transmit(Kind loss, Kind delay, Task arrive) {
  if (stage().Strikes(loss, 10, "client")) return;
  if (stage().Strikes(delay, 8, "client")) {
    return stage().Lasts(stage().Between(1ms, 4s), std::move(arrive));
  }
  stage().timeline.After(stage().Between(100us, 3ms), std::move(arrive));
}

}  // namespace berth::faults
