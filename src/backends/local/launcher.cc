#include "backends/local/launcher.h"

#include <unistd.h>

#include <ctime>
#include <utility>

#include "backends/local/launch.h"

namespace berth::backends::local {
namespace {

using internal::Ended;

constexpr const char* kShimDied = "its supervisor, berth-shim, was killed";

bool BeganBeforeBoot(const internal::Start& start) {
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const Time boot = WallClock() - std::chrono::seconds(uptime.tv_sec);
  return Time(Duration(start.start_micros())) + std::chrono::seconds(1) < boot;
}

// What an earlier server left of a replica. Nothing if it has yet to be started.
Result<std::optional<Arrival>> Adopt(const internal::Start& start, int index,
                                     const ReplicaFiles& files, int& master_port) {
  // In this order: without a shim, the journal can no longer change.
  BERTH_ASSIGN(Link link, files.Connect());
  BERTH_ASSIGN(const std::optional<shim::Status> status, files.ReadStatus());
  if (status) master_port = status->master_port;
  if (link.socket) return Arrival{std::move(link), Ended::LOST, kShimDied};
  // Journals are not synced, so after a power cut a missing claim proves nothing.
  if (BeganBeforeBoot(start)) return Arrival{{}, Ended::LOST, "the machine was restarted"};
  if (status && status->claimed != 0) return Arrival{{}, Ended::LOST, kShimDied};
  if (start.replicas(index).state() != v1::Replica::starting) {
    return Arrival{{}, Ended::LOST, "its files are gone from the server's state folder"};
  }
  return std::nullopt;
}

}  // namespace

Launcher::Launcher(LocalOptions options, std::string cgroup)
    : options_(std::move(options)),
      cgroup_(std::move(cgroup)),
      ports_(ReadFile("/proc/sys/net/ipv4/ip_local_port_range").value_or("")) {}

std::string Launcher::Name(const internal::Start& start, int replica) {
  return fmt::format("{}.{}.{}.{:x}", start.key().job(), start.key().attempt(), replica,
                     start.start_micros());
}

ReplicaFiles Launcher::Files(const std::string& name) const {
  return {options_.folder, name, cgroup_};
}

Result<std::vector<Arrival>> Launcher::Launch(const internal::Start& start, const Gpus& gpus) {
  std::vector<Arrival> arrivals(start.replicas_size());
  std::vector<Port> ports(start.roles_size());
  std::vector<int> unstarted;
  for (int i = 0; i < start.replicas_size(); ++i) {
    std::optional<Arrival> found;
    if (start.resumed()) {
      int& port = ports[start.replicas(i).role()].number;
      BERTH_ASSIGN(found, Adopt(start, i, Files(Name(start, i)), port));
    }
    if (found) {
      arrivals[i] = *std::move(found);
    } else if (start.stopping()) {
      arrivals[i].cause = Ended::STOPPED;
    } else {
      unstarted.push_back(i);
    }
  }
  if (unstarted.empty()) return arrivals;

  for (Port& port : ports) {
    if (port.number != 0) port = Ports::Retake(port.number);
  }
  const Result<Account> account = FindAccount(start.has_uid() ? start.uid() : geteuid());
  const auto spawn = [&](int index) -> Result<Link> {
    BERTH_TRY(account);
    Port& port = ports[start.replicas(index).role()];
    if (port.number == 0) {
      BERTH_ASSIGN(port, ports_.Take());
    }
    return Files(Name(start, index))
        .Spawn(options_.shim, DescribeLaunch(start, index, *account, gpus, port.number),
               port.number, port.lease.get());
  };
  for (const int index : unstarted) {
    Result<Link> link = spawn(index);
    arrivals[index] = link ? Arrival{*std::move(link), Ended::LOST, kShimDied}
                           : Arrival{{}, Ended::START_FAILED, link.error().message};
  }
  return arrivals;
}

}  // namespace berth::backends::local
