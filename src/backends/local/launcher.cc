#include "backends/local/launcher.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "backends/gang.h"
#include "backends/local/container_launch.h"
#include "base/quantity.h"
#include "base/text.h"
#include "shim/lease.h"
#include "shim/processes.h"

namespace berth::backends::local {
namespace {

using internal::Ended;

constexpr const char* kShimDied = "its supervisor, berth-shim, was killed";

// The places in GangPorts::by_role of the ports that a replica's role uses.
std::vector<int> PortsOfRole(const internal::Start& start, int replica) {
  const int role = static_cast<int>(start.replicas(replica).role());
  if (!start.roles(role).spec().mpi()) return {role};
  return {role, start.roles_size() + role};
}

shim::Card CardOnMachine(const internal::Start& start, int role, int port) {
  shim::Card card = GangCard(start, role, RoleHosts(start, role), port);
  const v1::Role& spec = start.roles(role).spec();
  if (spec.has_workdir() && spec.image().empty() && !start.has_upload()) {
    card.submit_folder = RestoreRawBytes(start.submitter().workdir());
  }
  return card;
}

bool BeganBeforeBoot(const internal::Start& start) {
  const Time boot = WallClock() - Duration(shim::BootMicros());
  return Time(Duration(start.start_micros())) + std::chrono::seconds(1) < boot;
}

// What an earlier server left of a replica. Nothing if it has yet to be started.
Result<std::optional<Arrival>> Adopt(const internal::Start& start, int index,
                                     const ReplicaFiles& files, std::vector<Port>& by_role) {
  // In this order: without a shim, the journal can no longer change.
  BERTH_ASSIGN(Link link, files.Connect());
  BERTH_ASSIGN(const std::optional<shim::Status> status, files.ReadStatus());
  if (status) {
    const uint32_t role = start.replicas(index).role();
    by_role[role].number = status->master_port;
    by_role[start.roles_size() + role].number = status->leader_port;
  }
  if (link.socket) return Arrival{std::move(link), Ended::LOST, kShimDied};
  // Journals are not synced, so after a power cut a missing claim proves nothing.
  if (BeganBeforeBoot(start)) return Arrival{{}, Ended::LOST, "the machine was restarted"};
  if (status && status->claimed != 0) return Arrival{{}, Ended::LOST, kShimDied};
  if (start.replicas(index).state() != v1::Replica::starting) {
    return Arrival{{}, Ended::LOST, "its files are gone from the state folder"};
  }
  return std::nullopt;
}

// A full disk is not the job's fault, so its start waits.
Result<> CheckRoomToStart(const std::string& folder, size_t replicas, uint64_t archive_bytes) {
  constexpr uint64_t kRoomForEach = 256 * 1024;
  const uint64_t needed = replicas * kRoomForEach + archive_bytes;
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  // Some file systems report no size at all.
  if (error || space.capacity == 0 || space.available >= needed) return {};
  return Fail(ErrorCode::kUnavailable, "it needs {} free on the disk of {} to start",
              FormatBytes(static_cast<int64_t>(needed)), folder);
}

// The server picked the gang's ports. Only the machine with a role's first replica listens on one.
Result<> TakeGangPorts(const internal::Start& start, const std::vector<int>& unstarted,
                       std::vector<Port>& by_role) {
  for (int i = 0; i < std::ssize(by_role); ++i) {
    by_role[i].number = static_cast<int>(start.master_port()) + i;
  }
  for (const int index : unstarted) {
    if (start.replicas(index).rank() != 0) continue;
    for (const int place : PortsOfRole(start, index)) {
      Result<Port> taken = Ports::Take(by_role[place].number);
      if (!taken) {
        return Fail(ErrorCode::kConflict, "its gang's port {} is in use on this machine",
                    by_role[place].number);
      }
      by_role[place] = *std::move(taken);
    }
  }
  return {};
}

}  // namespace

bool NeedsEngine(const internal::Start& start) {
  return std::ranges::any_of(start.replicas(), [&start](const internal::Start::Replica& replica) {
    return !replica.elsewhere() &&
           !start.roles(static_cast<int>(replica.role())).spec().image().empty();
  });
}

Launcher::Launcher(LocalOptions options, std::string cgroup)
    : options_(std::move(options)),
      cgroup_(std::move(cgroup)),
      work_(std::filesystem::path(options_.folder).replace_filename("work")),
      gangs_(std::filesystem::path(options_.folder).replace_filename("gangs")),
      ports_(ReadFile("/proc/sys/net/ipv4/ip_local_port_range").value_or("")) {}

std::string Launcher::Name(const internal::Start& start, int replica) {
  return fmt::format("{}.{}.{}.{:x}", start.key().job(), start.key().attempt(), replica,
                     start.start_micros());
}

ReplicaFiles Launcher::Files(const std::string& name) const {
  return {options_.folder, name, cgroup_};
}

std::set<std::string> Launcher::Names() const {
  std::set<std::string> names;
  for (const auto& list : {ReplicaFiles::List(options_.folder), work_.List(), gangs_.List()}) {
    names.insert(list.begin(), list.end());
  }
  return names;
}

void Launcher::Remove(const std::string& name, const Result<Engine>& engine) const {
  const auto status = Files(name).ReadStatus().value_or(std::nullopt);
  if (status && status->container != 0) {
    // Its journal is the only record of it, and so stays for a later sweep.
    if (!engine || !RemoveContainer(*engine, shim::ContainerName(status->tag))) return;
  }
  work_.Remove(name);
  gangs_.Remove(name);
  Files(name).Remove();
}

Result<std::vector<Arrival>> Launcher::Launch(const internal::Start& start, const Order& order) {
  std::vector<Arrival> arrivals(start.replicas_size());
  GangPorts ports{std::vector<Port>(size_t{2} * start.roles_size()),
                  std::vector<Port>(start.replicas_size())};
  std::vector<int> unstarted;
  for (int i = 0; i < start.replicas_size(); ++i) {
    if (start.replicas(i).elsewhere()) continue;
    std::optional<Arrival> found;
    if (start.resumed()) {
      BERTH_ASSIGN(found, Adopt(start, i, Files(Name(start, i)), ports.by_role));
    }
    if (found) {
      arrivals[i] = *std::move(found);
    } else if (order.stopping) {
      arrivals[i].cause = Ended::STOPPED;
    } else {
      unstarted.push_back(i);
    }
  }
  if (unstarted.empty()) return arrivals;
  BERTH_TRY(CheckRoomToStart(options_.folder, unstarted.size(), start.upload().size()));
  if ((start.has_upload() && !order.archive) || (NeedsEngine(start) && !order.engine)) {
    return std::vector<Arrival>();
  }
  if (start.master_port() != 0) {
    // This is not the job's fault, and its next attempt gets other ports.
    if (const Result<> taken = TakeGangPorts(start, unstarted, ports.by_role); !taken) {
      for (const int index : unstarted) arrivals[index].message = taken.error().message;
      return arrivals;
    }
  }

  // None starts unless all have what they need.
  const Result<Account> account = ChooseAccount(start);
  const Result<> taken = TakePorts(start, unstarted, ports);
  const auto spawn = [&](int index) -> Result<Link> {
    BERTH_TRY(account);
    BERTH_TRY(taken);
    return Spawn(start, index, order, *account, ports);
  };
  for (const int index : unstarted) {
    Result<Link> link = spawn(index);
    arrivals[index] = link ? Arrival{*std::move(link), Ended::LOST, kShimDied}
                           : Arrival{{}, Ended::START_FAILED, link.error().message};
  }
  return arrivals;
}

Result<Account> Launcher::ChooseAccount(const internal::Start& start) const {
  if (options_.place == LocalOptions::Place::kServer && start.has_uid()) {
    return FindAccount(start.uid());
  }
  const bool by_name =
      options_.place == LocalOptions::Place::kAgent && options_.accounts == internal::Site::SHARED;
  return by_name ? FindOwnersAccount(start.owner()) : FindAccount(geteuid());
}

Result<shim::Launch> Launcher::Contain(shim::Launch launch, const internal::Start& start, int index,
                                       const Order& order, const std::string& gang_folder) const {
  const Result<Engine>& engine = *order.engine;
  if (!engine) {
    return Fail(engine.error().code, "this machine cannot run images: {}", engine.error().message);
  }
  const std::string no_logins = options_.folder + "/no-logins";
  if (launch.switch_user && access((no_logins + "/config.json").c_str(), F_OK) != 0) {
    mkdir(no_logins.c_str(), S_IRWXU);
    BERTH_TRY(ReplaceFile(no_logins + "/config.json", R"({"auths": {}})"));
  }
  const internal::Start::Replica& replica = start.replicas(index);
  return PutInContainer(
      std::move(launch), start.roles(static_cast<int>(replica.role())),
      {*engine, options_.shim, no_logins, GpuIds(replica, order.gpus), geteuid(), gang_folder});
}

Result<> Launcher::TakePorts(const internal::Start& start, const std::vector<int>& unstarted,
                             GangPorts& ports) {
  const auto role_of = [&](int index) -> const v1::Role& {
    return start.roles(static_cast<int>(start.replicas(index).role())).spec();
  };
  // Those with a number come first, so that none of them is picked for something else.
  for (Port& port : ports.by_role) {
    if (port.number != 0 && start.master_port() == 0) port = Ports::Retake(port.number);
  }
  for (const int index : unstarted) {
    if (role_of(index).port() == 0) continue;
    BERTH_ASSIGN(ports.by_replica[index], Ports::Take(static_cast<int>(role_of(index).port())));
  }
  for (const int index : unstarted) {
    for (const int place : PortsOfRole(start, index)) {
      if (ports.by_role[place].number != 0) continue;
      BERTH_ASSIGN(ports.by_role[place], ports_.Take());
    }
    if (role_of(index).has_port() && role_of(index).port() == 0) {
      BERTH_ASSIGN(ports.by_replica[index], ports_.Take());
    }
  }
  return {};
}

Result<Link> Launcher::Spawn(const internal::Start& start, int index, const Order& order,
                             const Account& account, const GangPorts& ports) const {
  const std::string name = Name(start, index);
  const int role = static_cast<int>(start.replicas(index).role());
  const bool has_image = !start.roles(role).spec().image().empty();
  const Port& master = ports.by_role[role];
  const Port& leader = ports.by_role[start.roles_size() + role];
  const Port& own = ports.by_replica[index];
  shim::Launch launch =
      DescribeLaunch(start, index, account, options_.place, order.gpus,
                     {master.number, own.number, order.archive ? work_.Path(name) : ""});
  if (start.leased()) launch.lease_end_micros = std::max<int64_t>(lease_end_micros_, 1);
  std::string gang_folder;
  if (start.roles(role).spec().mpi()) {
    BERTH_ASSIGN(gang_folder,
                 gangs_.Furnish(name, options_.shim, CardOnMachine(start, role, leader.number),
                                start.replicas(index).rank(), has_image, launch));
  }
  if (has_image) {
    BERTH_ASSIGN(launch, Contain(std::move(launch), start, index, order, gang_folder));
  }
  if (launch.command.empty()) return Invalid("without an image, a job needs a command");
  Fd archive;
  if (order.archive) {
    const Result<std::string>& path = *order.archive;
    if (!path) {
      return Fail(path.error().code, "cannot fetch the synced folder: {}", path.error().message);
    }
    archive = Fd(open(path->c_str(), O_RDONLY | O_CLOEXEC));
    if (!archive) return SystemError("read " + *path);
    BERTH_TRY(work_.Make(name, launch));
  }
  return Files(name).Spawn(options_.shim, std::move(launch), {master.number, leader.number},
                           archive.get(),
                           {master.lease.get(), own.lease.get(), leader.lease.get()});
}

}  // namespace berth::backends::local
