#include "daemon/demo.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/log.h"
#include "base/manual_loop.h"
#include "base/state_folder.h"
#include "daemon/server.h"
#include "daemon/stop_signal.h"
#include "dashboard/browser.h"
#include "dashboard/temporary_folder.h"
#include "demo/crowd.h"
#include "demo/past.h"
#include "demo/pretend_backend.h"
#include "net/listener.h"
#include "store/open.h"

namespace berth::daemon {
namespace {

constexpr Duration kTick = demo::PretendBackend::kLiveTick;
// Brief jobs have no past, so the first moment brings those of this long.
constexpr Duration kHeadStart = std::chrono::seconds(30);

// The CLI is given the address and not the folder, on which it would start a real server once the
// demo has ended.
constexpr const char* kWelcome =
    R"(Berth demo: a SIMULATED cluster of {nodes} nodes. Its users and jobs are made up, and nothing is ever executed.

Dashboard:
  {url}

For the command line, in another terminal:
  export BERTH_SERVER=http://{address} BERTH_TOKEN={token}
  berth ls
  berth run -r 2 --gpus 1 -- torchrun train.py

Ctrl-C ends it, and removes its state ({state}).
)";

Result<> StorePast(const StateFolder& folder, control::Batch past) {
  ManualLoop loop;
  Result<> stored;
  {
    BERTH_ASSIGN(const auto store,
                 store::OpenStore(loop, store::Location::OfFile(folder.database())));
    store->Commit(std::make_shared<const control::Batch>(std::move(past)),
                  [&stored](Result<> outcome) { stored = std::move(outcome); });
    // Closing it waits for the commit.
  }
  loop.RunReady();
  return stored;
}

// The crowd at work on a server that is open, and the visitor's way in.
class LiveDemo {
 public:
  LiveDemo(const DemoFlags& flags, const StateFolder& folder, const Simulation::Server& server)
      : flags_(flags),
        folder_(folder),
        loop_(server.loop),
        crowd_(server.service, flags.cluster, flags.cluster.seed + 1) {
    Work(kHeadStart);
    v1::CreateTokenRequest request;
    request.set_name("demo");
    request.set_role("operator");
    server.tokens.Create(
        {.name = "visitor", .role = control::Role::kOperator, .via = "demo"}, request,
        [this, address = server.address](Result<v1::CreateTokenResponse> made) {
          Welcome(dashboard::NameWildcard(address.ToString()), made.value().secret());
        });
  }

 private:
  void Work(Duration elapsed) {
    crowd_.Work(elapsed, /*with_brief_jobs=*/true);
    next_ = loop_.After(kTick, [this] { Work(kTick); });
  }

  void Welcome(const std::string& address, const std::string& token) const {
    const std::string url = dashboard::PageUrl("http://" + address, token);
    std::ignore = WriteAll(
        STDOUT_FILENO, fmt::format(fmt::runtime(kWelcome), fmt::arg("nodes", flags_.cluster.nodes),
                                   fmt::arg("url", url), fmt::arg("address", address),
                                   fmt::arg("token", token), fmt::arg("state", folder_.path())));
    if (!flags_.no_browser) dashboard::OpenInBrowser(url);
  }

  const DemoFlags& flags_;
  const StateFolder& folder_;
  Loop& loop_;
  demo::Crowd crowd_;
  Subscription next_;
};

Result<> ServeDemo(const DemoFlags& flags, const StopSignal& stop, const std::string& state) {
  const ServerOptions options{
      .state = state,
      .listen = net::TcpAddress::Parse(flags.listen).value(),
      .backend = std::string(kSimulatedBackend),
      .service = {.tenancy = control::Tenancy::kSingleUser, .server_uid = geteuid()}};
  // A port that is taken should not cost the wait for the past.
  BERTH_TRY(net::ListenOnTcp(*options.listen));
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(state));
  BERTH_TRY(ReplaceFile(folder.config(), flags.cluster.Config()));
  BERTH_ASSIGN(const v1::Config config, control::ReadConfig(folder.config()));

  fmt::print(stderr, "berth: making up the cluster's past\n");
  const auto is_stopped = [&stop] { return stop.Await(Duration::zero()); };
  BERTH_ASSIGN(control::Batch past,
               demo::MakePast({flags.cluster, config, WallClock(), flags.jobs, is_stopped}));
  if (is_stopped()) return {};
  BERTH_TRY(StorePast(folder, std::move(past)));

  const Simulation simulation{.make_backend =
                                  [&flags](Loop& loop) {
                                    return std::make_unique<demo::PretendBackend>(
                                        loop, flags.cluster, kTick);
                                  },
                              .begin =
                                  [&](const Simulation::Server& server) {
                                    return std::make_shared<LiveDemo>(flags, folder, server);
                                  }};
  return RunServer(options, &simulation);
}

}  // namespace

Result<> CheckFlags(const DemoFlags& flags) {
  constexpr uint64_t kMostJobs = 1'000'000;
  using demo::Cluster;
  if (flags.cluster.nodes < Cluster::kFewestNodes || flags.cluster.nodes > Cluster::kMostNodes) {
    return Invalid("--nodes is from {} to {}", Cluster::kFewestNodes, Cluster::kMostNodes);
  }
  if (flags.jobs > kMostJobs) return Invalid("--jobs is at most {}", kMostJobs);
  const Result<net::TcpAddress> address = net::TcpAddress::Parse(flags.listen);
  if (!address) return Invalid("--listen: {}", address.error().message);
  if (address->IsLoopback() == flags.insecure) {
    return flags.insecure
               ? Invalid("--insecure is for a --listen address off loopback: leave it out")
               : Invalid(
                     "--listen {} would take the demo's token in plain text off loopback: give "
                     "--insecure, or forward a port with ssh",
                     flags.listen);
  }
  return {};
}

Result<> RunDemo(const DemoFlags& flags) {
  BERTH_ASSIGN(const StopSignal stop, StopSignal::Block());
  // A terminal that is closed must not leave the folder behind. Under nohup it goes on.
  if (std::signal(SIGHUP, [](int) { StopSignal::Raise(); }) == SIG_IGN)
    std::signal(SIGHUP, SIG_IGN);
  ConfigureLog(LogFormat::kText, LogLevel::kError);
  BERTH_ASSIGN(const std::string state, dashboard::MakeTemporaryFolder("berth-demo"));
  Result<> outcome = ServeDemo(flags, stop, state);
  std::error_code ignored;
  std::filesystem::remove_all(state, ignored);
  return outcome;
}

}  // namespace berth::daemon
