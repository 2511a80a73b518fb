#include "doctor/setup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.h"
#include "cli/background.h"

namespace berth::doctor {
namespace {

struct SetupFlag {
  std::string_view name;
  std::string Setup::* value;
  bool is_path = false;
};

constexpr auto kSetupFlags = std::to_array<SetupFlag>({
    {"--config", &Setup::config, true},
    {"--database", &Setup::database},
    {"--tls-cert", &Setup::tls_cert, true},
    {"--tls-key", &Setup::tls_key, true},
    {"--backend", &Setup::backend},
    {"--kubeconfig", &Setup::kubeconfig, true},
    {"--kube-context", &Setup::kube_context},
    {"--lease", &Setup::lease},
    {"--pod", &Setup::pod},
});

std::string_view ValueOfFlag(const std::vector<std::string_view>& words, std::string_view flag) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == flag && i + 1 < words.size()) return words[i + 1];
    if (words[i].starts_with(flag) && words[i].substr(flag.size()).starts_with('=')) {
      return words[i].substr(flag.size() + 1);
    }
  }
  return "";
}

}  // namespace

int TakeFromHolder(const StateFolder& folder, Setup& setup) {
  if (!cli::IsHeld(folder)) return 0;
  const int pid = ParseNumber<int>(Trim(ReadFile(folder.lock()).value_or(""))).value_or(0);
  // A kubeconfig can name a program to run, so another account's flags are not to be trusted.
  struct stat process{};
  if (stat(fmt::format("/proc/{}", pid).c_str(), &process) != 0 || process.st_uid != geteuid()) {
    return 0;
  }
  const std::string line = ReadFile(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  const std::vector<std::string_view> words = Split(line, '\0');
  // A holder in another container has a number that means something else here.
  if (words.size() < 2 || !words[0].ends_with("berthd") ||
      (words[1] != "server" && words[1] != "agent")) {
    return 0;
  }
  std::error_code ignored;
  const auto workdir = std::filesystem::read_symlink(fmt::format("/proc/{}/cwd", pid), ignored);
  for (const SetupFlag& flag : kSetupFlags) {
    const std::string_view value = ValueOfFlag(words, flag.name);
    // A server overwrites a URL that has a password with stars.
    const bool is_unknown = value.find_first_not_of('*') == std::string_view::npos;
    if (is_unknown || !(setup.*flag.value).empty()) continue;
    setup.*flag.value = flag.is_path ? (workdir / value).string() : std::string(value);
  }
  setup.is_agent = words[1] == "agent";
  setup.observe |= std::ranges::count(words, std::string_view("--observe")) > 0;
  setup.shared = std::ranges::count(words, std::string_view("--shared")) > 0;
  return pid;
}

}  // namespace berth::doctor
