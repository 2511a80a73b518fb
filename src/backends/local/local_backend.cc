#include "backends/local/local_backend.h"

#include <sys/stat.h>

#include <cerrno>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "backends/local/launcher.h"
#include "backends/local/machine.h"
#include "backends/local/replica.h"
#include "base/log.h"
#include "base/worker.h"

namespace berth::backends {
namespace local {
namespace {

using internal::Command;

// Without persistence mode, nvidia-smi takes seconds for each GPU.
constexpr std::chrono::seconds kGpuTimeout(30);
constexpr std::chrono::seconds kRetryPause(1);

class LocalBackend final : public control::Backend {
 public:
  LocalBackend(net::EventLoop& loop, const LocalOptions& options)
      : loop_(loop),
        folder_(options.folder),
        machine_(FindMachine()),
        launcher_(options, machine_.cgroup) {}

  control::BackendTraits traits() const override { return {.name = "local", .shares_gpus = true}; }

  void Connect(EventSink sink) override {
    sink_ = std::move(sink);
    prober_.Run([this] {
      Post([this, gpus = FindGpus(kGpuTimeout)] {
        machine_.gpus = gpus;
        BecomeReady();
      });
    });
    // With a hung driver, nvidia-smi cannot even be killed.
    probe_timer_ = loop_.After(kGpuTimeout + kRetryPause, [this] {
      LogWarning("nvidia-smi hangs; going on without GPUs");
      BecomeReady();
    });
  }

  void Send(const Command& command) override {
    if (command.has_configure()) {
      overrides_ = command.configure().machine();
      if (ready_) Post([this] { ReportNode(); });
    } else if (ready_) {
      Obey(command);
    } else {
      early_commands_.push_back(command);
    }
  }

 private:
  using Key = std::pair<uint64_t, uint32_t>;

  struct Attempt {
    std::shared_ptr<const internal::Start> start;
    // Null for those that had ended before this server started.
    std::vector<std::shared_ptr<Replica>> replicas;
    Subscription retry;
  };

  // The shim of an attempt that the controller does not know.
  struct Orphan {
    Link link;
    Subscription readable;
  };

  static Key KeyOf(const internal::AttemptKey& key) { return {key.job(), key.attempt()}; }

  Attempt* Find(const internal::AttemptKey& key) {
    const auto found = attempts_.find(KeyOf(key));
    return found == attempts_.end() ? nullptr : &found->second;
  }

  // Thread-safe. The task is dropped if the backend is gone by then.
  void Post(Task task) {
    loop_.Post([alive = std::weak_ptr(alive_), task = std::move(task)] {
      if (!alive.expired()) task();
    });
  }

  void BecomeReady() {
    probe_timer_.reset();
    const bool first = !std::exchange(ready_, true);
    for (const Command& command : std::exchange(early_commands_, {})) Obey(command);
    ReportNode();
    if (!first) return;
    internal::Event healthy;
    healthy.mutable_health();
    sink_(healthy);
  }

  void ReportNode() {
    internal::Event event;
    internal::Node& node = *event.mutable_node() = DescribeNode(machine_, overrides_);
    // The room that running replicas hold is booked under the name they were started with.
    const auto name_in_use = NameInUse();
    rename_waits_ = name_in_use && *name_in_use != node.name();
    if (rename_waits_) {
      LogInfo("this machine becomes {} once no job runs on {}", node.name(), *name_in_use);
      node.set_name(*name_in_use);
    }
    const std::string old_name = std::exchange(node_name_, node.name());
    if (!old_name.empty() && old_name != node_name_) {
      internal::Event gone;
      gone.set_node_gone(old_name);
      sink_(gone);
    }
    sink_(event);
  }

  std::optional<std::string> NameInUse() const {
    if (attempts_.empty()) return std::nullopt;
    return attempts_.begin()->second.start->replicas(0).node();
  }

  void Obey(const Command& command) {
    if (command.has_start()) Start(command.start());
    if (command.has_stop()) Stop(command.stop().key());
    if (command.has_output_saved()) OutputSaved(command.output_saved());
    if (command.has_forget()) Forget(command.forget());
    if (command.has_sweep()) Sweep();
  }

  void Start(const internal::Start& start) {
    const auto [entry, is_new] = attempts_.try_emplace(KeyOf(start.key()));
    Attempt& attempt = entry->second;
    if (!is_new) {
      for (const auto& replica : attempt.replicas) {
        if (replica) replica->SetDeadline(start.deadline_micros());
      }
      return;
    }
    attempt.start = std::make_shared<const internal::Start>(start);
    attempt.replicas.resize(start.replicas_size());
    for (int i = 0; i < start.replicas_size(); ++i) {
      if (start.replicas(i).state() == v1::Replica::ended) continue;
      attempt.replicas[i] =
          std::make_shared<Replica>(Replica::Context{loop_, reader_, reaper_, sink_},
                                    launcher_.Files(Launcher::Name(start, i)), start, i);
    }
    if (start.replicas(0).node() != node_name_) Post([this] { ReportNode(); });
    Launch(attempt);
  }

  void Launch(const Attempt& attempt) {
    Gpus gpus = machine_.gpus;
    gpus.present = gpus.present || overrides_.gpus() > 0;
    spawner_.Run([this, start = attempt.start, gpus = std::move(gpus)] {
      auto arrivals =
          std::make_shared<Result<std::vector<Arrival>>>(launcher_.Launch(*start, gpus));
      Post([this, start, arrivals] { OnLaunched(start->key(), std::move(*arrivals)); });
    });
  }

  void OnLaunched(const internal::AttemptKey& key, Result<std::vector<Arrival>> arrivals) {
    Attempt* attempt = Find(key);
    if (attempt == nullptr) return;
    if (!arrivals) {
      LogWarning("job {}: {}; trying again", key.job(), arrivals.error().message);
      attempt->retry = loop_.After(kRetryPause, [this, attempt] { Launch(*attempt); });
      return;
    }
    for (size_t i = 0; i < arrivals->size(); ++i) {
      if (attempt->replicas[i]) attempt->replicas[i]->Follow(std::move((*arrivals)[i]));
    }
  }

  void Stop(const internal::AttemptKey& key) {
    const Attempt* attempt = Find(key);
    if (attempt == nullptr) return;
    for (const auto& replica : attempt->replicas) {
      if (replica) replica->Stop();
    }
  }

  void OutputSaved(const internal::OutputSaved& saved) {
    const Attempt* attempt = Find(saved.key());
    if (attempt != nullptr && attempt->replicas.at(saved.replica())) {
      attempt->replicas[saved.replica()]->OutputSaved(saved.cursor());
    }
  }

  void Forget(const internal::AttemptKey& key) {
    const auto entry = attempts_.extract(KeyOf(key));
    if (!entry) return;
    reaper_.Run([this, start = entry.mapped().start] {
      for (int i = 0; i < start->replicas_size(); ++i) {
        launcher_.Files(Launcher::Name(*start, i)).Remove();
      }
    });
    if (rename_waits_ && attempts_.empty()) Post([this] { ReportNode(); });
  }

  void Sweep() {
    std::set<std::string> known;
    for (const auto& [key, attempt] : attempts_) {
      for (int i = 0; i < attempt.start->replicas_size(); ++i) {
        known.insert(Launcher::Name(*attempt.start, i));
      }
    }
    // On the spawner, so that it sees nothing of attempts that start later.
    spawner_.Run([this, known = std::move(known)] {
      for (const std::string& name : ReplicaFiles::List(folder_)) {
        if (known.contains(name)) continue;
        auto link = std::make_shared<Result<Link>>(launcher_.Files(name).Connect());
        Post([this, name, link] { StopOrphan(name, std::move(*link)); });
      }
    });
  }

  void StopOrphan(const std::string& name, Result<Link> link) {
    if (!link) {
      LogWarning("cannot remove the unknown replica {}: {}", name, link.error().message);
    } else if (!link->socket) {
      RemoveOrphan(name);
    } else {
      LogWarning("stopping replica {}, which belongs to no job", name);
      Orphan& orphan = orphans_[name] = {*std::move(link)};
      Tell(orphan.link, {.stop = 1});
      orphan.readable =
          loop_.Watch(orphan.link.socket.get(), net::EventLoop::Ready::kToRead, [this, name] {
            if (!Hear(orphans_.at(name).link)) RemoveOrphan(name);
          });
    }
  }

  void RemoveOrphan(const std::string& name) {
    reaper_.Run([files = launcher_.Files(name)] {
      files.KillStrays();
      files.Remove();
    });
    orphans_.erase(name);
  }

  net::EventLoop& loop_;
  const std::string folder_;
  EventSink sink_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();

  Machine machine_;
  v1::MachineConfig overrides_;
  std::string node_name_;
  bool rename_waits_ = false;
  // Until the GPUs are known, no replica can be told which are its own.
  bool ready_ = false;
  std::vector<Command> early_commands_;
  Subscription probe_timer_;

  Launcher launcher_;
  std::map<Key, Attempt> attempts_;
  std::map<std::string, Orphan> orphans_;

  // Last, so that their tasks end before anything that they use.
  Worker prober_;
  Worker spawner_;
  Worker reader_;
  Worker reaper_;
};

}  // namespace
}  // namespace local

Result<std::unique_ptr<control::Backend>> OpenLocalBackend(net::EventLoop& loop,
                                                           const LocalOptions& options) {
  // Whoever can enter it can read every job's output, and stop any job.
  const char* folder = options.folder.c_str();
  if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || chmod(folder, 0700) != 0) {
    return SystemError("make the private folder " + options.folder);
  }
  return std::make_unique<local::LocalBackend>(loop, options);
}

}  // namespace berth::backends
