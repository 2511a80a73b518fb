#pragma once

// Which server a command is for, and the servers that `berth login` has saved.

#include <optional>
#include <string>
#include <string_view>

#include "berth/internal/saved_servers.pb.h"
#include "cli/invocation.h"

namespace berth::cli {

// In place of a saved server's name, it stands for the server on this machine.
inline constexpr std::string_view kLocalServer = "local";

// A server that is reached over TCP.
struct RemoteServer {
  // Empty unless it is saved.
  std::string name;
  std::string address;
  std::string token;
  std::string ca_file;
  // Where the token was read, if in a file.
  std::string token_file;
};

// By the flags, else the environment, else the saved choice. Nothing for a server on this machine.
Result<std::optional<RemoteServer>> ChooseServer(const Invocation& invocation);
// Reads its token's file, if it has one.
Result<RemoteServer> ToRemote(const internal::SavedServer& saved);
Result<std::string> ReadTokenFile(const std::string& path);

Result<std::string> SavedServersPath();
// None if there is no file. One that others can read is refused.
Result<internal::SavedServers> LoadServers();
Result<> SaveServers(const internal::SavedServers& saved);
// Its place in the list.
Result<int> FindSaved(const internal::SavedServers& saved, const std::string& name);

// Trimmed. Empty if it is not set.
std::string Variable(const char* name);

}  // namespace berth::cli
