#include "daemon/state_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "backends/local/replica_files.h"
#include "base/secrets.h"
#include "base/text.h"
#include "schema/job_rules.h"
#include "store/backup.h"

namespace berth::daemon {
namespace {

// A client that asks whether a server runs holds the lock for an instant, and a server that has
// just taken it has yet to write its pid.
constexpr int kLockTries = 20;
constexpr Duration kLockPause = std::chrono::milliseconds(10);

Result<> MakeFolder(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return SystemError("make " + path);
  return {};
}

Result<Fd> Lock(const StateFolder& folder, std::string_view holder, std::string_view remedy) {
  const std::string path = folder.lock();
  Fd lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return SystemError("open " + path);
  for (int tries = 1; flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) return SystemError("lock " + path);
    if (tries == kLockTries) {
      return Fail(ErrorCode::kConflict,
                  "another {} (pid {}) is using {}: {}, or give this one its own --state", holder,
                  Trim(ReadAll(lock.get()).value_or("unknown")), folder.path(), remedy);
    }
    std::this_thread::sleep_for(kLockPause);
  }
  if (ftruncate(lock.get(), 0) != 0 || dprintf(lock.get(), "%d\n", getpid()) < 0) {
    return SystemError("write " + path);
  }
  return lock;
}

// A server and an agent would each stop the other's replicas as strays.
Result<> RefuseIfOwned(const StateFolder& folder, const std::string& mark, std::string_view owner) {
  if (access(mark.c_str(), F_OK) != 0) return {};
  return Fail(ErrorCode::kConflict, "{} is the state folder of {}: give another --state",
              folder.path(), owner);
}

// What is missing is left alone, and so is what is not this server's to change: a volume that
// another account owns, or a folder like /tmp.
Result<> Restrict(const std::string& path, mode_t mode) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX) != 0) return {};
  if (chmod(path.c_str(), mode) != 0) return SystemError("set the permissions of " + path);
  return {};
}

std::string FolderIdFile(const StateFolder& folder) { return folder.path() + "/folder-id"; }

bool HasSqlite(const StateFolder& folder) {
  struct stat status{};
  return stat(folder.database().c_str(), &status) == 0 && status.st_size > 0;
}

}  // namespace

Result<Fd> ClaimAgentFolder(const StateFolder& folder, bool shared) {
  BERTH_TRY(RefuseIfOwned(folder, folder.database(), "a server"));
  BERTH_TRY(MakeFolder(folder.path()));
  BERTH_ASSIGN(Fd lock, Lock(folder, "agent", "end it"));
  BERTH_TRY(Restrict(IdentityFile(folder), 0600));
  BERTH_TRY(Restrict(folder.path(), shared ? 0711 : 0700));
  return lock;
}

Result<Fd> ClaimStateFolder(const StateFolder& folder, bool shared) {
  BERTH_TRY(RefuseIfOwned(folder, IdentityFile(folder), "an agent"));
  BERTH_TRY(MakeFolder(folder.path()));
  BERTH_ASSIGN(Fd lock, Lock(folder, "server", "end it with `berth server stop`"));
  if (ReadFile(folder.background_marker()).value_or("") != std::to_string(getpid())) {
    unlink(folder.background_marker().c_str());
  }
  // SQLite gives its other files the permissions of this one.
  const std::string database = folder.database();
  if (!Fd(open(database.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600))) {
    return SystemError("open " + database);
  }
  for (const std::string& file : {database, database + "-wal", database + "-shm", folder.log()}) {
    BERTH_TRY(Restrict(file, 0600));
  }
  BERTH_TRY(Restrict(folder.path(), shared ? 0711 : 0700));
  return lock;
}

Result<std::string> FolderId(const StateFolder& folder) {
  const Result<std::string> stored = ReadFile(FolderIdFile(folder));
  if (stored && !Trim(*stored).empty()) return Printable(Trim(*stored));
  if (!stored && stored.error().code != ErrorCode::kNotFound) return stored;
  std::string id = RandomText(kInstallIdLength);
  BERTH_TRY(ReplaceFile(FolderIdFile(folder), id + "\n"));
  return id;
}

bool HasOwnDatabase(const StateFolder& folder) {
  return HasSqlite(folder) && !store::WasMoved(folder.database());
}

Result<> CheckDatabaseChange(const StateFolder& folder, bool is_shared) {
  if (!is_shared && !HasSqlite(folder) && access(FolderIdFile(folder).c_str(), F_OK) == 0) {
    return Fail(ErrorCode::kConflict,
                "{} is the state folder of a server with --database: give that again, or another "
                "--state",
                folder.path());
  }
  if (is_shared && HasOwnDatabase(folder)) {
    return Fail(ErrorCode::kConflict,
                "{} has a database of its own: take it along with `berth server move`, put its "
                "berth.db aside, or give another --state",
                folder.path());
  }
  return {};
}

Result<> ClaimReplicas(const StateFolder& folder, const std::string& install_id, bool is_shared) {
  const std::string path = folder.path() + "/install-id";
  const std::string former(Trim(ReadFile(path).value_or("")));
  if (former == install_id) return {};
  if (is_shared && !former.empty() &&
      !backends::local::ReplicaFiles::List(folder.replicas()).empty()) {
    return Fail(ErrorCode::kConflict,
                "{} has running jobs of another database: give that one as --database, or restore "
                "its backup into a new one. To have those jobs stopped, delete {}",
                folder.path(), path);
  }
  return ReplaceFile(path, install_id + "\n");
}

Result<> CheckFolderChange(control::Store& store, const std::string& former,
                           const std::string& id) {
  if (former.empty() || former == id) return {};
  const control::JobQuery started{
      .states = {v1::Job::starting, v1::Job::running, v1::Job::stopping}};
  return store.ScanJobs(started, [&](const control::JobRow& job) -> Result<> {
    return Fail(
        ErrorCode::kConflict,
        "job {0} runs on the local backend of another state folder, whose file folder-id "
        "says {1}: start the server on that one. If its machine is gone for good, write {1} "
        "into this one's folder-id",
        job.id, former);
  });
}

Result<> CheckBackendChange(control::Store& store, const std::string& former,
                            const std::string& backend) {
  if (former.empty() || former == backend) return {};
  control::JobQuery unfinished;
  for (int number = v1::Job::unspecified + 1; number <= v1::Job::State_MAX; ++number) {
    const auto state = static_cast<v1::Job::State>(number);
    if (!schema::HasEnded(state)) unfinished.states.push_back(state);
  }
  return store.ScanJobs(unfinished, [&](const control::JobRow& job) -> Result<> {
    return Fail(ErrorCode::kConflict,
                "this state folder has unfinished jobs of the {0} backend, such as job {1}: start "
                "the {0} backend and let them end or cancel them, or give the {2} backend its own "
                "--state",
                former, job.id, backend);
  });
}

}  // namespace berth::daemon
