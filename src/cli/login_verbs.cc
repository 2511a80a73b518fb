#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/text.h"
#include "cli/client.h"
#include "cli/describe_access.h"
#include "cli/saved_servers.h"
#include "cli/table.h"
#include "cli/verbs.h"
#include "schema/names.h"

namespace berth::cli {
namespace {

termios terminal_before_prompt;

void EchoAgainAndDie(int signal) {
  tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before_prompt);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

Result<std::string> AskForToken() {
  if (tcgetattr(STDIN_FILENO, &terminal_before_prompt) != 0) return ReadAll(STDIN_FILENO);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) std::signal(signal, EchoAgainAndDie);
  termios silent = terminal_before_prompt;
  silent.c_lflag = (silent.c_lflag & ~static_cast<tcflag_t>(ECHO)) | ECHONL;
  if (tcsetattr(STDIN_FILENO, TCSANOW, &silent) != 0) return SystemError("turn the echo off");
  std::ignore = WriteAll(STDERR_FILENO, "Token: ");
  std::string line;
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n';) line += byte;
  tcsetattr(STDIN_FILENO, TCSANOW, &terminal_before_prompt);
  return line;
}

Result<std::string> FromAnywhere(const std::string& path) {
  std::error_code failure;
  std::string absolute = std::filesystem::absolute(path, failure).string();
  if (failure || !IsUtf8(absolute))
    return Invalid("cannot save the path \"{}\": choose another", path);
  return absolute;
}

Result<> RefuseServerFlags(const Invocation& invocation) {
  if (!invocation.Has("server") && !invocation.Has("state")) return {};
  return Misuse("this verb takes neither --server nor --state: name the server after the verb");
}

// Without a token. A name stands for what was saved under it.
Result<internal::SavedServer> ServerToLogInTo(const Invocation& invocation,
                                              const internal::SavedServers& saved) {
  const std::string& given = invocation.operands[0];
  internal::SavedServer server;
  if (given.contains(':')) {
    BERTH_ASSIGN(const std::vector<ServerAddress> addresses, ParseServers(given));
    server.set_name(addresses[0].host);
    server.set_address(given);
    if (const std::string file = Variable("BERTH_CA_FILE"); !file.empty()) {
      BERTH_ASSIGN(*server.mutable_ca_file(), FromAnywhere(file));
    }
  } else {
    BERTH_ASSIGN(const int place, FindSaved(saved, given));
    server = saved.servers(place);
    server.clear_token();
  }
  if (invocation.Has("name")) server.set_name(invocation.Get("name"));
  if (server.name() == kLocalServer || !schema::CheckName(server.name())) {
    return Misuse(
        "a server cannot be saved as \"{}\": give a --name of letters, digits, dots and dashes",
        server.name());
  }
  if (invocation.Has("ca-file")) {
    BERTH_ASSIGN(*server.mutable_ca_file(), FromAnywhere(invocation.Get("ca-file")));
  }
  if (invocation.Has("token-file")) {
    BERTH_ASSIGN(*server.mutable_token_file(), FromAnywhere(invocation.Get("token-file")));
  }
  return server;
}

void RemarkIfOverruled() {
  for (const char* name : {"BERTH_SERVER", "BERTH_HOME"}) {
    if (!Variable(name).empty())
      return Remark(fmt::format("while {} is set, it overrules this choice", name));
  }
}

}  // namespace

Result<int> LogIn(const Invocation& invocation) {
  BERTH_TRY(RefuseServerFlags(invocation));
  BERTH_TRY(SavedServersPath());
  BERTH_ASSIGN(internal::SavedServers saved, LoadServers());
  BERTH_ASSIGN(internal::SavedServer server, ServerToLogInTo(invocation, saved));
  if (!server.has_token_file()) {
    BERTH_ASSIGN(const std::string typed, AskForToken());
    server.set_token(std::string(Trim(typed)));
    if (server.token().empty()) {
      return Invalid("no token was given: type one from `berth token create`, or pipe it in");
    }
  }
  BERTH_ASSIGN(RemoteServer remote, ToRemote(server));
  remote.name.clear();
  BERTH_ASSIGN(Client client, Client::To(remote));
  BERTH_ASSIGN(const auto about, client.Call<v1::Server>("GetServer", v1::GetServerRequest()));
  server.set_user(about.user());

  // Another login may have ended while this one waited for its token.
  BERTH_ASSIGN(saved, LoadServers());
  const Result<int> place = FindSaved(saved, server.name());
  *(place ? saved.mutable_servers(*place) : saved.add_servers()) = server;
  saved.set_current(server.name());
  BERTH_TRY(SaveServers(saved));
  Remark(fmt::format("logged in to {} as {}", server.name(), DescribeCaller(about)));
  RemarkIfOverruled();
  return 0;
}

Result<int> LogOut(const Invocation& invocation) {
  BERTH_TRY(RefuseServerFlags(invocation));
  BERTH_ASSIGN(internal::SavedServers saved, LoadServers());
  const std::string name = invocation.operands.empty() ? saved.current() : invocation.operands[0];
  if (name.empty())
    return Invalid("no saved server is in use: name one that `berth servers` lists");
  BERTH_ASSIGN(const int place, FindSaved(saved, name));
  saved.mutable_servers()->DeleteSubrange(place, 1);
  const bool was_in_use = saved.current() == name;
  if (was_in_use) saved.clear_current();
  BERTH_TRY(SaveServers(saved));
  Remark(fmt::format("{} and its token are forgotten{}", name,
                     was_in_use ? ", and commands go to this machine's server" : ""));
  return 0;
}

Result<int> ListServers(const Invocation& invocation) {
  BERTH_TRY(RefuseServerFlags(invocation));
  BERTH_ASSIGN(internal::SavedServers saved, LoadServers());
  for (internal::SavedServer& server : *saved.mutable_servers()) server.clear_token();
  if (invocation.WantsJson()) return PrintJson(saved);
  if (saved.servers().empty()) {
    Remark("no server is saved; `berth login ADDRESS` saves one");
    return 0;
  }
  Table table({"NAME", "IN USE", "ADDRESS", "USER"});
  for (const internal::SavedServer& server : saved.servers()) {
    table.Add({server.name(), server.name() == saved.current() ? "yes" : "", server.address(),
               server.user()});
  }
  RemarkIfOverruled();
  return Print(table.Text());
}

Result<int> UseServer(const Invocation& invocation) {
  BERTH_TRY(RefuseServerFlags(invocation));
  BERTH_ASSIGN(internal::SavedServers saved, LoadServers());
  const std::string& name = invocation.operands[0];
  if (name != kLocalServer) BERTH_TRY(FindSaved(saved, name));
  saved.set_current(name == kLocalServer ? "" : name);
  BERTH_TRY(SaveServers(saved));
  Remark("commands go to " + (name == kLocalServer ? "this machine's server" : name));
  RemarkIfOverruled();
  return 0;
}

}  // namespace berth::cli
