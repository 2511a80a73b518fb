#include "base/state_folder.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdlib>
#include <filesystem>

namespace berth {
namespace {

std::string Variable(const char* name, std::string_view suffix) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? "" : fmt::format("{}{}", value, suffix);
}

}  // namespace

Result<StateFolder> StateFolder::Find(const std::string& flag) {
  for (const std::string& path :
       {flag, Variable("BERTH_HOME", ""), Variable("XDG_STATE_HOME", "/berth"),
        Variable("HOME", "/.local/state/berth")}) {
    if (path.empty()) continue;
    std::error_code error;
    std::string absolute = std::filesystem::absolute(path, error);
    if (error) return Invalid("cannot find the state folder {}: {}", path, error.message());
    while (absolute.size() > 1 && absolute.ends_with('/')) absolute.pop_back();
    return StateFolder(absolute);
  }
  return Invalid("HOME is not set, so there is no state folder: give --state or set BERTH_HOME");
}

Result<UnixAddress> UnixAddress::For(const std::string& path) {
  UnixAddress result;
  result.address.sun_family = AF_UNIX;
  constexpr size_t kLongest = sizeof(result.address.sun_path) - 1;
  std::string reachable = path;
  if (const size_t slash = path.rfind('/'); path.size() > kLongest && slash != std::string::npos) {
    result.folder = Fd(open(path.substr(0, slash).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!result.folder) return SystemError("reach " + path);
    reachable = fmt::format("/proc/self/fd/{}{}", result.folder.get(), path.substr(slash));
  }
  if (reachable.size() > kLongest) return Invalid("the socket name {} is too long", path);
  reachable.copy(result.address.sun_path, kLongest);
  return result;
}

}  // namespace berth
