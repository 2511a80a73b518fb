#include "cli/background.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/text.h"
#include "cli/saved_servers.h"
#include "cli/services.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

using std::chrono_literals::operator""ms;

constexpr auto kLongestStart = std::chrono::seconds(60);

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

Result<> MakeFolder(const StateFolder& folder) {
  std::error_code ignored;  // mkdir fails in turn, and says why
  std::filesystem::create_directories(std::filesystem::path(folder.path()).parent_path(), ignored);
  if (mkdir(folder.path().c_str(), 0700) == 0 || errno == EEXIST) return {};
  return SystemError("make the state folder " + folder.path());
}

// Spawn will not do: the marker must hold the server's pid before the server looks at it.
[[noreturn]] void BecomeServer(const std::string& berthd, const StateFolder& folder, int log) {
  setsid();
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  closefrom(STDERR_FILENO + 1);
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGCHLD})
    std::ignore = signal(number, SIG_DFL);
  // Only a server that was started on purpose may lead a shared database.
  unsetenv("BERTH_DATABASE");
  Result<> outcome = ReplaceFile(folder.background_marker(), std::to_string(getpid()));
  if (outcome && chdir("/") == 0) {
    execl(berthd.c_str(), berthd.c_str(), "server", "--state", folder.path().c_str(),
          "--single-user", nullptr);
  }
  Remark(outcome ? SystemError("run " + berthd).error().message : outcome.error().message);
  _exit(1);
}

std::string LastLines(const std::string& path, size_t from) {
  constexpr size_t kLines = 10;
  const std::string log = ReadFile(path).value_or("");
  const std::vector<std::string_view> lines =
      Split(Trim(std::string_view(log).substr(std::min(from, log.size()))), '\n');
  std::string text;
  for (const std::string_view line : std::span(lines).last(std::min(kLines, lines.size()))) {
    text.append("\n").append(line);
  }
  return text;
}

Result<Connection> Start(const StateFolder& folder, const Fd& log) {
  BERTH_ASSIGN(const std::string berthd, SiblingProgram("berthd"));
  const off_t log_size = lseek(log.get(), 0, SEEK_END);
  pid_t pid = 0;
  for (const Deadline deadline = Clock::now() + kLongestStart; Clock::now() < deadline;) {
    if (auto connection = Connection::ToSocket(folder.socket())) {
      if (pid > 0) {
        Remark(fmt::format("started a server in the background on {}; `berth server stop` ends it",
                           folder.path()));
      }
      return connection;
    }
    if (pid == 0 && !IsHeld(folder)) {
      pid = fork();
      if (pid < 0) return SystemError("start a server");
      if (pid == 0) BecomeServer(berthd, folder, log.get());
    }
    if (pid > 0 && waitpid(pid, nullptr, WNOHANG) != 0) {
      return Fail(ErrorCode::kInternal, "the server did not start. {} ends with:{}", folder.log(),
                  LastLines(folder.log(), log_size));
    }
    std::this_thread::sleep_for(3ms);
  }
  return Fail(ErrorCode::kUnavailable, "the server on {} does not answer: see {}", folder.path(),
              folder.log());
}

bool MayStart(const StateFolder& folder, StartServer start) {
  // In this order, since a server that another client is starting makes its marker first.
  const bool is_new = !Exists(folder.database());
  if (!Exists(folder.background_marker())) return is_new && start == StartServer::kAlways;
  // A server that stops in good order removes its socket.
  return start == StartServer::kIfCrashed ? Exists(folder.socket()) : start != StartServer::kNever;
}

// The server would run the owner's jobs with this account's rights, and shut the owner out.
Result<> CheckOwner(const StateFolder& folder) {
  for (const std::string& path : {folder.path(), folder.database()}) {
    struct stat status{};
    if (stat(path.c_str(), &status) == 0 && status.st_uid != geteuid() && status.st_uid != 0) {
      return Fail(ErrorCode::kUnavailable,
                  "no server is running on {}\nIt belongs to uid {}: start one as that user, or "
                  "set BERTH_HOME to a folder of your own.",
                  folder.path(), status.st_uid);
    }
  }
  return {};
}

std::unexpected<Error> NoServer(const StateFolder& folder) {
  const bool by_hand = Exists(folder.database()) && !Exists(folder.background_marker());
  return Fail(ErrorCode::kUnavailable, "no server is running on {}\n{}", folder.path(),
              by_hand
                  ? fmt::format("Its last one was started by hand: run that `berth server` command "
                                "again, or `touch {}` to have one started in the background.",
                                folder.background_marker())
                  : "`berth run` and `berth submit` start one. For a server elsewhere, give "
                    "--server or set BERTH_SERVER.");
}

}  // namespace

Result<Connection> ConnectToFolder(const StateFolder& folder, StartServer start) {
  auto connection = Connection::ToSocket(folder.socket());
  if (connection || connection.error().code != ErrorCode::kNotFound) return connection;
  if (folder.path() == kServerService.folder && kServerService.IsEnabled()) {
    return Fail(
        ErrorCode::kUnavailable,
        "berth-server is enabled, but does not answer: see `systemctl status berth-server`");
  }
  if (!MayStart(folder, start)) return NoServer(folder);
  BERTH_TRY(CheckOwner(folder));
  BERTH_TRY(MakeFolder(folder));
  // Clients take turns, so that one starts the server and the others find it.
  const Fd turn(open(folder.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(turn.get(), LOCK_EX);
  const Fd log(open(folder.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!log) return SystemError("write " + folder.log());
  return Start(folder, log);
}

std::optional<StateFolder> FindSystemService() {
  if (!Variable("BERTH_HOME").empty()) return std::nullopt;
  if (const Result<StateFolder> own = StateFolder::Find(""); own && Exists(own->database())) {
    return std::nullopt;
  }
  StateFolder service = StateFolder::Find(kServerService.folder).value();
  if (kServerService.IsEnabled() || Connection::ToSocket(service.socket())) return service;
  return std::nullopt;
}

bool IsHeld(const StateFolder& folder) {
  const Fd lock(open(folder.lock().c_str(), O_RDONLY | O_CLOEXEC));
  return lock && flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace berth::cli
