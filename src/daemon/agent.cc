#include "daemon/agent.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "agent/agent.h"
#include "agent/pod_expiry.h"
#include "backends/kubernetes/kubernetes_backend.h"
#include "backends/local/local_backend.h"
#include "base/boot_time.h"
#include "base/log.h"
#include "base/process.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/version.h"
#include "daemon/config_watcher.h"
#include "daemon/state_claim.h"
#include "monitor/logged_backend.h"
#include "schema/config_rules.h"
#include "schema/document.h"
#include "schema/names.h"

namespace berth::daemon {
namespace {

using internal::Site;
namespace wire = remote::wire;

std::string NameAfterHost() {
  constexpr size_t kLongestName = 63;
  utsname system{};
  uname(&system);
  std::string name = ToLower(system.nodename);
  if (name.size() > kLongestName) name.resize(std::min(name.find('.'), kLongestName));
  return schema::CheckName(name) ? name : "agent";
}

// An empty one if there is no such file.
template <typename Record>
Result<Record> ReadRecord(const std::string& path) {
  Record record;
  const Result<std::string> bytes = ReadFile(path);
  if (!bytes && bytes.error().code != ErrorCode::kNotFound) return std::unexpected(bytes.error());
  if (bytes && !record.ParseFromString(*bytes)) {
    return Invalid("{} is damaged: restore it, or remove it to do without", path);
  }
  return record;
}

// As ReplaceFile, and it also outlasts a power cut.
Result<> ReplaceDurably(const std::string& path, std::string_view bytes) {
  const auto sync = [](const std::string& what) {
    const Fd file(open(what.c_str(), O_RDONLY | O_CLOEXEC));
    return file && fsync(file.get()) == 0;
  };
  const std::string draft = path + ".draft";
  BERTH_TRY(ReplaceFile(draft, bytes));
  if (!sync(draft) || std::rename(draft.c_str(), path.c_str()) != 0 ||
      !sync(std::filesystem::path(path).parent_path())) {
    return SystemError("write " + path);
  }
  return {};
}

Result<v1::Config> ParseConfigVariable(const std::string& text) {
  BERTH_ASSIGN(const auto documents, schema::Document::Parse("BERTH_AGENT_CONFIG", text));
  if (documents.size() != 1) return Invalid("BERTH_AGENT_CONFIG must hold one document");
  v1::Config config;
  BERTH_TRY(documents[0].Fill(config));
  const Result<> checked = schema::CheckConfig(config);
  if (!checked) return std::unexpected(documents[0].Locate(checked.error()));
  return config;
}

class AgentProcess {
 public:
  AgentProcess(const AgentOptions& options, const StateFolder& folder)
      : options_(options),
        folder_(folder),
        config_path_(options.config.empty() ? folder.config() : options.config),
        config_(loop_, config_path_, !options.config.empty()),
        signals_(loop_.OnSignals({SIGTERM, SIGINT},
                                 [this] {
                                   LogInfo("stopping; running jobs go on");
                                   Stop();
                                 })),
        dialer_(agent::MakeGrpcDialer(loop_, options.server)) {}

  Result<> Run() {
    BERTH_ASSIGN(lock_, ClaimAgentFolder(folder_, options_.accounts == Site::SHARED));
    BERTH_ASSIGN(v1::Config config, ReadConfig());
    BERTH_ASSIGN(wire::Identity identity, ReadRecord<wire::Identity>(IdentityFile(folder_)));
    // It is stored with the first offer, and so before anything is made in its name.
    if (identity.install_id().empty()) identity.set_install_id(RandomText(kInstallIdLength));
    const std::string name = ChooseName(config, identity);
    membership_.emplace(identity, options_.token,
                        [this](const wire::Identity& changed) { return Save(changed); });
    BERTH_TRY(membership_->Ways());
    BERTH_TRY(OpenBackend(identity.install_id()));
    LogInfo("Berth {}, as an agent for {}, dials {}{}", kVersion,
            options_.kind == Site::CLUSTER ? "a cluster" : "this machine",
            Enumerate(options_.server.addresses, "or"), options_.server.tls ? " with TLS" : "");
    agent_.emplace(agent::Agent::Parts{.loop = loop_,
                                       .backend = logged_backend_.emplace(*backend_),
                                       .dialer = *dialer_,
                                       .membership = *membership_,
                                       .boot_clock = SinceBoot,
                                       .name = name,
                                       .kind = options_.kind,
                                       .give_up = [this](const Error& why) { GiveUp(why); }},
                   std::move(config));
    if (options_.config_text.empty()) {
      config_.Watch([this](const v1::Config& changed) -> Result<> {
        BERTH_TRY(CheckAgentConfig(changed, options_.kind));
        agent_->Configure(changed);
        return {};
      });
    }
    loop_.Run();
    return outcome_;
  }

 private:
  Result<v1::Config> ReadConfig() {
    const bool is_file = options_.config_text.empty();
    BERTH_ASSIGN(v1::Config config,
                 is_file ? config_.Read() : ParseConfigVariable(options_.config_text));
    if (const Result<> checked = CheckAgentConfig(config, options_.kind); !checked) {
      return Invalid("{}: {}", is_file ? config_path_ : "BERTH_AGENT_CONFIG",
                     checked.error().message);
    }
    return config;
  }

  std::string ChooseName(const v1::Config& config, const wire::Identity& identity) const {
    const std::string& given = options_.name.empty() ? config.machine().name() : options_.name;
    if (!identity.name().empty() && !identity.name().starts_with(given)) {
      LogWarning("this agent joined as {}, and keeps that name in place of {}", identity.name(),
                 given);
    }
    return given.empty() ? NameAfterHost() : given;
  }

  // A worker's jobs can read its files, and its pod never restarts.
  Result<> Save(const wire::Identity& identity) const {
    if (options_.kind == Site::WORKER) return {};
    return ReplaceDurably(IdentityFile(folder_), identity.SerializeAsString());
  }

  Result<> OpenBackend(const std::string& install_id) {
    BERTH_ASSIGN(const std::string shim, SiblingProgram("berth-shim"));
    if (options_.kind != Site::CLUSTER) {
      using enum backends::LocalOptions::Place;
      BERTH_ASSIGN(backend_, backends::OpenLocalBackend(
                                 loop_, {.folder = folder_.replicas(),
                                         .shim = shim,
                                         .uploads = folder_.uploads(),
                                         .place = options_.kind == Site::WORKER ? kWorker : kAgent,
                                         .accounts = options_.accounts}));
      return {};
    }
    return OpenCluster({.kubeconfig = options_.kubeconfig,
                        .context = options_.kube_context,
                        .install_id = install_id,
                        .lease_namespace = options_.lease_namespace,
                        .lease_name = options_.lease_name,
                        .shim = shim,
                        .uploads = folder_.uploads()});
  }

  // Pods have no shim to hold them to their time limits and leases.
  Result<> OpenCluster(const backends::KubernetesOptions& options) {
    const auto saver = [](const std::string& path) {
      return
          [path](const auto& record) { return ReplaceDurably(path, record.SerializeAsString()); };
    };
    const std::string deadlines_path = folder_.path() + "/deadlines";
    const std::string leased_path = folder_.path() + "/leased";
    BERTH_ASSIGN(const auto deadlines, ReadRecord<wire::Deadlines>(deadlines_path));
    BERTH_ASSIGN(const auto leased, ReadRecord<wire::LeasedAttempts>(leased_path));
    BERTH_ASSIGN(cluster_, backends::OpenKubernetesBackend(loop_, options));
    BERTH_ASSIGN(agent::Expire expire, agent::OpenPodExpiry(loop_, options));
    timekeeper_.emplace(loop_, *cluster_, std::move(expire), deadlines, saver(deadlines_path));
    backend_ =
        std::make_unique<agent::Fence>(loop_, *timekeeper_, SinceBoot, leased, saver(leased_path));
    return {};
  }

  void GiveUp(const Error& why) {
    outcome_ = std::unexpected(why);
    Stop();
  }

  void Stop() {
    if (!std::exchange(stopping_, true)) {
      backend_->Close([this] { loop_.Post([this] { loop_.Stop(); }); });
    }
  }

  const AgentOptions& options_;
  const StateFolder& folder_;
  const std::string config_path_;
  Fd lock_;
  net::EventLoop loop_;
  ConfigWatcher config_;
  Subscription signals_;
  std::unique_ptr<agent::Dialer> dialer_;
  std::optional<agent::Membership> membership_;
  std::unique_ptr<control::Backend> cluster_;
  std::optional<agent::Timekeeper> timekeeper_;
  std::unique_ptr<control::Backend> backend_;
  std::optional<monitor::LoggedBackend> logged_backend_;
  std::optional<agent::Agent> agent_;
  bool stopping_ = false;
  Result<> outcome_;
};

}  // namespace

Result<> RunAgent(const AgentOptions& options) {
  // Jobs that run as this user must not read the credential from this process's memory.
  prctl(PR_SET_DUMPABLE, 0);
  RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(options.state));
  return AgentProcess(options, folder).Run();
}

}  // namespace berth::daemon
