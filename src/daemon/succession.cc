#include "daemon/succession.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <utility>

#include "base/boot_time.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/front.h"
#include "daemon/state_claim.h"
#include "kube/access.h"

namespace berth::daemon {
namespace {

constexpr Duration kCampaignPause = std::chrono::milliseconds(100);
// Keeps a server that cannot load from taking the lead again before a standby has had its turn.
constexpr Duration kPauseAfterFailure = std::chrono::seconds(1);

v1::Leader AsLeader(const ServerOptions& options) {
  const v1::Server server = Introduce(options);
  utsname system{};
  uname(&system);
  v1::Leader self;
  self.set_host(EscapeRawBytes(system.nodename));
  self.set_pid(server.pid());
  self.set_version(server.version());
  self.set_backend(server.backend());
  self.set_listen(server.listen());
  self.set_grpc_listen(server.grpc_listen());
  return self;
}

// Names the lock that this process holds. A copy of the folder has another, as has another machine.
Result<std::string> SeatOf(const StateFolder& folder) {
  BERTH_ASSIGN(const std::string id, FolderId(folder));
  BERTH_ASSIGN(const std::string boot, ReadFile("/proc/sys/kernel/random/boot_id"));
  struct stat lock{};
  if (stat(folder.lock().c_str(), &lock) != 0) return SystemError("look at " + folder.lock());
  return fmt::format("{}/{}/{}/{}", id, Trim(boot), lock.st_dev, lock.st_ino);
}

// The URL goes by the environment, where other accounts cannot read it.
Result<Fuse::Successor> SuccessorOf(const ServerOptions& options) {
  BERTH_ASSIGN(std::string command_line, ReadFile("/proc/self/cmdline"));
  command_line.pop_back();
  const std::vector<std::string_view> words = Split(command_line, '\0');
  Fuse::Successor successor{.env = OwnEnvironment()};
  successor.env.push_back(fmt::format("{}={}", kDatabaseVariable, options.database->secret_url()));
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string flag(word->substr(0, word->find('=')));
    if (flag != "--database" && flag != "--listen" && flag != "--grpc-listen") {
      successor.argv.emplace_back(*word);
      continue;
    }
    if (flag == *word && word + 1 != words.end()) ++word;
    if (flag == "--database") continue;
    const auto& address = flag == "--listen" ? options.listen : options.grpc_listen;
    successor.argv.insert(successor.argv.end(), {flag, address->ToString()});
  }
  return successor;
}

void LogStanding(const Candidate& candidate, const std::string& problem, std::string& last) {
  const std::optional<v1::Leader>& leader = candidate.leader();
  if (problem.empty() && !leader) return;
  const std::string standing = leader ? fmt::format("the server on {} (pid {}) leads",
                                                    Printable(leader->host()), leader->pid())
                                      : problem;
  if (std::exchange(last, standing) == standing) return;
  WriteLog(leader ? LogLevel::kInfo : LogLevel::kWarning, "standing by: " + standing);
}

}  // namespace

Result<> StandByThenLead(ServerOptions& options, const StateFolder& folder, const StopSignal& stop,
                         const Lead& lead) {
  // Better found out now than at a takeover.
  if (options.backend == kKubernetesBackend) {
    BERTH_TRY(kube::FindAccess(options.kubeconfig, options.kube_context));
  }
  BERTH_ASSIGN(const std::string seat, SeatOf(folder));
  store::Leadership leadership(*options.database);
  Candidate candidate(leadership, seat, AsLeader(options), options.term);
  std::unique_ptr<Standby> standby;
  std::optional<Mandate> mandate;
  for (std::string logged; !mandate;) {
    if (stop.Await(standby ? kCampaignPause : Duration::zero())) return {};
    const Result<std::optional<Mandate>> tried = candidate.Try();
    if (!tried && tried.error().code != ErrorCode::kUnavailable) {
      return std::unexpected(tried.error());
    }
    mandate = tried.value_or(std::nullopt);
    if (!mandate && !standby) {
      BERTH_ASSIGN(standby, Standby::Start(options, folder));
    }
    const std::string problem = tried ? "" : tried.error().message;
    if (standby) standby->Update(candidate.leader(), problem);
    LogStanding(candidate, problem, logged);
  }
  BERTH_ASSIGN(const Fuse::Successor successor, SuccessorOf(options));
  BERTH_ASSIGN(auto fuse, Fuse::Light(successor, mandate->deadline));
  std::optional<Reign> reign;
  reign.emplace(leadership, *mandate, AsLeader(options), options.term, std::move(fuse));
  LogInfo("taking the lead of {}, in epoch {}", options.database->name(), mandate->epoch);
  Result<> led = lead(&*reign, std::move(standby));
  reign.reset();
  if (led || led.error().code != ErrorCode::kUnavailable || stop.Await({})) return led;
  LogWarning("cannot lead now: {}", led.error().message);
  BERTH_ASSIGN(fuse, Fuse::Light(successor, SinceBoot() + kPauseAfterFailure));
  while (!stop.Await(kPauseAfterFailure)) {
  }
  return {};
}

}  // namespace berth::daemon
