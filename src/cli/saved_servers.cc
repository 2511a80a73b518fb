#include "cli/saved_servers.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "schema/json.h"

namespace berth::cli {
namespace {

Result<RemoteServer> WithVariables(const std::string& address) {
  RemoteServer server{"", address, Variable("BERTH_TOKEN"), Variable("BERTH_CA_FILE")};
  if (Printable(server.token) != server.token) {
    return Invalid("BERTH_TOKEN has a control character: set it to just the token");
  }
  server.token_file = Variable("BERTH_TOKEN_FILE");
  if (server.token_file.empty()) return server;
  if (!server.token.empty())
    return Invalid("BERTH_TOKEN and BERTH_TOKEN_FILE are both set: unset one");
  BERTH_ASSIGN(server.token, ReadTokenFile(server.token_file));
  return server;
}

}  // namespace

Result<std::optional<RemoteServer>> ChooseServer(const Invocation& invocation) {
  if (invocation.Has("state") && invocation.Has("server")) {
    return Misuse("--state and --server each name a server: give only one");
  }
  for (const char* flag : {"state", "server"}) {
    if (invocation.Has(flag) && invocation.Get(flag).empty()) return Misuse("--{} is empty", flag);
  }
  if (invocation.Has("state")) return std::nullopt;
  std::string server =
      invocation.Has("server") ? invocation.Get("server") : Variable("BERTH_SERVER");
  // Each form of an address has a colon, and no name has.
  if (server.contains(':')) return WithVariables(server);
  if (server == kLocalServer || (server.empty() && !Variable("BERTH_HOME").empty()))
    return std::nullopt;
  BERTH_ASSIGN(const internal::SavedServers saved, LoadServers());
  if (server.empty()) server = saved.current();
  if (server.empty()) return std::nullopt;
  // With none saved, it was more likely meant as an address.
  if (saved.servers().empty()) return WithVariables(server);
  BERTH_ASSIGN(const int place, FindSaved(saved, server));
  return ToRemote(saved.servers(place));
}

Result<RemoteServer> ToRemote(const internal::SavedServer& saved) {
  RemoteServer server{saved.name(), saved.address(), saved.token(), saved.ca_file(),
                      saved.token_file()};
  if (saved.has_token_file()) {
    BERTH_ASSIGN(server.token, ReadTokenFile(saved.token_file()));
  }
  if (Printable(server.token) != server.token) {
    return Invalid("the token has a control character: give `berth login` just the token");
  }
  return server;
}

Result<std::string> ReadTokenFile(const std::string& path) {
  BERTH_ASSIGN(const std::string text, ReadFile(path));
  std::string token(Trim(text));
  if (token.empty() || Printable(token) != token) {
    return Invalid("{} does not hold a token: it must have just that, on one line", path);
  }
  return token;
}

Result<std::string> SavedServersPath() {
  if (const std::string folder = Variable("XDG_CONFIG_HOME"); folder.starts_with('/')) {
    return folder + "/berth/servers.json";
  }
  const std::string home = Variable("HOME");
  if (home.empty()) return Invalid("there is nowhere to keep servers: set HOME or XDG_CONFIG_HOME");
  return home + "/.config/berth/servers.json";
}

Result<internal::SavedServers> LoadServers() {
  internal::SavedServers saved;
  const Result<std::string> path = SavedServersPath();
  if (!path) return saved;
  struct stat status{};
  if (stat(path->c_str(), &status) != 0) {
    // After `sudo -u` or `setpriv`, HOME may be another's.
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES) return saved;
    return SystemError("read " + *path);
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return Fail(ErrorCode::kRefused, "{0} holds tokens, and is open to others: run `chmod 600 {0}`",
                *path);
  }
  BERTH_ASSIGN(const std::string text, ReadFile(*path));
  // The cause is left out, since it could quote a token.
  if (!schema::FillFromJson(text, saved)) {
    return Invalid("{} is damaged: mend it, or remove it and log in again", *path);
  }
  return saved;
}

Result<> SaveServers(const internal::SavedServers& saved) {
  BERTH_ASSIGN(const std::string path, SavedServersPath());
  std::error_code failure;
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  std::filesystem::create_directories(folder, failure);
  if (failure)
    return Fail(ErrorCode::kRefused, "cannot make {}: {}", folder.string(), failure.message());
  return ReplaceFile(path, schema::ToJson(saved, /*indented=*/true));
}

Result<int> FindSaved(const internal::SavedServers& saved, const std::string& name) {
  std::vector<std::string> names;
  for (const internal::SavedServer& server : saved.servers()) {
    if (server.name() == name) return static_cast<int>(names.size());
    names.push_back(server.name());
  }
  return Fail(ErrorCode::kNotFound,
              "no server is saved as \"{}\": {}`berth login HOST:PORT` saves one", name,
              names.empty() ? "" : fmt::format("choose {}, or ", Enumerate(names, "or")));
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(Trim(value == nullptr ? "" : value));
}

}  // namespace berth::cli
