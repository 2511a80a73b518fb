#include "daemon/database_verbs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "backends/local/accounts.h"
#include "base/state_folder.h"
#include "base/text.h"
#include "control/audit.h"
#include "daemon/state_claim.h"
#include "store/backup.h"

namespace berth::daemon {
namespace {

using store::Location;

// As a server reads it: a Secret's value may end in a newline.
Result<Location> LocationOfUrl(const DatabaseFlags& flags) {
  return Location::OfUrl(std::string(Trim(flags.database)));
}

Result<Location> LocationOf(const DatabaseFlags& flags) {
  if (flags.database.empty()) {
    BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(flags.state));
    return Location::OfFile(folder.database());
  }
  BERTH_ASSIGN(Location shared, LocationOfUrl(flags));
  if (flags.state.empty()) return shared;
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(flags.state));
  if (!HasOwnDatabase(folder)) return shared;
  return Invalid("{} and {} are two databases: drop --state, or --database and BERTH_DATABASE",
                 folder.database(), shared.name());
}

v1::AuditEntry EntryFor(std::string method, std::string detail) {
  const std::string uid = fmt::format("uid {}", geteuid());
  const auto account = backends::local::FindAccount(geteuid());
  return control::ToAuditEntry(
      {.name = account ? account->name : uid, .via = "database", .address = uid},
      {.method = std::move(method), .detail = std::move(detail)},
      std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()));
}

// Other accounts' jobs may still be running, and must go on reaching their files.
Result<Fd> ClaimAsItIs(const StateFolder& folder) {
  struct stat status{};
  const bool is_shared =
      stat(folder.path().c_str(), &status) == 0 && (status.st_mode & S_IXOTH) != 0;
  return ClaimStateFolder(folder, is_shared);
}

Result<> PourFile(int from, int to) {
  std::string piece(size_t{1024} * 1024, '\0');
  while (true) {
    const ssize_t size = read(from, piece.data(), piece.size());
    if (size == 0) return {};
    if (size < 0 && errno != EINTR) return SystemError("read the backup");
    if (size > 0) BERTH_TRY(WriteAll(to, std::string_view(piece).substr(0, size)));
  }
}

// SQLite cannot work on a pipe, so a backup that passes through one waits in this file.
class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  // In the state folder if there is one, since a pod may have no other place to write.
  Result<Fd> Make(const DatabaseFlags& flags) {
    const Result<StateFolder> state = StateFolder::Find(flags.state);
    const char* chosen = std::getenv("TMPDIR");
    std::string folder = "/tmp";
    if (state && access(state->path().c_str(), W_OK) == 0) folder = state->path();
    if (chosen != nullptr && *chosen != '\0') folder = chosen;
    std::string path = folder + "/backup-XXXXXX";
    Fd file(mkostemp(path.data(), O_CLOEXEC));
    if (!file) return SystemError(fmt::format("write in {} (TMPDIR names another folder)", folder));
    path_ = std::move(path);
    return file;
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

Result<> BackUpToOutput(const DatabaseFlags& flags, const Location& source) {
  if (isatty(STDOUT_FILENO) != 0) {
    return Invalid("a backup is not for a terminal: redirect it, and give `kubectl exec` no -t");
  }
  // So that the spool is removed even if the reader goes away.
  std::signal(SIGPIPE, SIG_IGN);
  Spool spool;
  BERTH_TRY(spool.Make(flags));
  BERTH_TRY(store::BackUp(source, spool.path()));
  const Fd file(open(spool.path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError("read " + spool.path());
  // Nothing is then left if this is interrupted while the reader takes its time.
  unlink(spool.path().c_str());
  return PourFile(file.get(), STDOUT_FILENO);
}

// `name` stands for the spool in errors.
Result<> RestoreFromStream(const DatabaseFlags& flags, int stream, const std::string& name,
                           const Location& target, const v1::AuditEntry& entry) {
  Spool spool;
  BERTH_ASSIGN(const Fd file, spool.Make(flags));
  BERTH_TRY(PourFile(stream, file.get()));
  if (lseek(file.get(), 0, SEEK_CUR) == 0) {
    return Invalid("{} is empty: send the backup there, and give `kubectl exec` -i", name);
  }
  const std::string path = std::filesystem::absolute(spool.path());
  Result<> restored = store::Restore(path, target, entry);
  if (const size_t at = restored ? std::string::npos : restored.error().message.find(path);
      at != std::string::npos) {
    restored.error().message.replace(at, path.size(), name);
  }
  return restored;
}

}  // namespace

Result<std::string> RunBackup(const DatabaseFlags& flags) {
  BERTH_ASSIGN(const Location source, LocationOf(flags));
  const bool to_output = flags.file == "-";
  if (struct stat status{}; !to_output && lstat(flags.file.c_str(), &status) == 0) {
    return Fail(ErrorCode::kConflict, "{} exists, and is not overwritten: give a new name",
                flags.file);
  }
  Result<> done = to_output ? BackUpToOutput(flags, source)
                            : store::BackUp(source, std::filesystem::absolute(flags.file));
  if (!done && done.error().code == ErrorCode::kNotFound && !source.is_postgres()) {
    done.error().message += "; give the server's --state, or its --database";
  }
  BERTH_TRY(done);
  return fmt::format("Backed up {} to {}", source.name(),
                     to_output ? "the standard output" : flags.file);
}

Result<std::string> RunRestore(const DatabaseFlags& flags) {
  BERTH_ASSIGN(const Location target, LocationOf(flags));
  const bool from_input = flags.file == "-";
  const std::string name =
      from_input ? "the standard input" : std::filesystem::absolute(flags.file).native();
  const Fd source(from_input ? dup(STDIN_FILENO) : open(name.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!source || fstat(source.get(), &status) != 0) return SystemError("read " + name);
  Fd lock;
  if (!target.is_postgres()) {
    BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(flags.state));
    BERTH_ASSIGN(lock, ClaimAsItIs(folder));
  }
  const v1::AuditEntry entry = EntryFor("Restore", "from " + name);
  BERTH_TRY(from_input || !S_ISREG(status.st_mode)
                ? RestoreFromStream(flags, source.get(), name, target, entry)
                : store::Restore(name, target, entry));
  return fmt::format("Restored {}. Start `berth server` on it", target.name());
}

Result<std::string> RunMove(const DatabaseFlags& flags) {
  BERTH_ASSIGN(const Location target, LocationOfUrl(flags));
  BERTH_ASSIGN(const StateFolder folder, StateFolder::Find(flags.state));
  if (access(folder.database().c_str(), R_OK) != 0) return SystemError("read " + folder.database());
  BERTH_ASSIGN(const Fd lock, ClaimAsItIs(folder));
  BERTH_TRY(store::Move(folder.database(), target, EntryFor("Move", "from " + folder.database())));
  return fmt::format(
      "Moved {} to {}. Start `berth server` with the same --state and this --database",
      folder.database(), target.name());
}

}  // namespace berth::daemon
