#include "dashboard/browser.h"

#include <unistd.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/saved_servers.h"
#include "dashboard/temporary_folder.h"

namespace berth::dashboard {
namespace {

// A shell of its own removes the page, since this process may end before the browser has read it.
constexpr const char* kOpenThenRemove = R"($1 "$2/open.html" & sleep 30; rm -r "$2")";

std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("-._~/").contains(static_cast<char>(byte));
    encoded += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

bool IsOnPath(std::string_view program) {
  const std::string path = cli::Variable("PATH");
  for (const std::string_view folder : Split(path, ':')) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

// Empty if there is none. As is the custom, $BROWSER may list several, with colons between.
std::string BrowserCommand() {
  const bool has_desktop =
      !cli::Variable("DISPLAY").empty() || !cli::Variable("WAYLAND_DISPLAY").empty();
  const std::string choices = cli::Variable("BROWSER") + (has_desktop ? ":xdg-open" : "");
  for (std::string_view choice : Split(choices, ':')) {
    if (choice.ends_with(" %s")) choice.remove_suffix(3);
    const std::string_view program = Split(choice, ' ')[0];
    if (!program.empty() && IsOnPath(program)) return std::string(choice);
  }
  return "";
}

std::string RedirectingPage(const std::string& url) {
  std::string escaped;
  for (const char each : url) {
    escaped += std::string_view("&<>\"'").contains(each) ? fmt::format("&#{};", int{each})
                                                         : std::string(1, each);
  }
  return fmt::format(
      "<!doctype html>\n<meta charset=\"utf-8\">\n<title>Berth</title>\n"
      "<meta http-equiv=\"refresh\" content=\"0;url={0}\">\n<a href=\"{0}\">Open Berth</a>\n",
      escaped);
}

}  // namespace

std::string PageUrl(std::string_view origin, std::string_view token, std::string_view route) {
  if (token.empty()) return fmt::format("{}/{}{}", origin, route.empty() ? "" : "#", route);
  return fmt::format("{}/#token={}{}{}", origin, PercentEncode(token),
                     route.empty() ? "" : "&next=", route);
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string NameWildcard(std::string listen) {
  const bool is_wildcard = listen.starts_with("0.0.0.0:") || listen.starts_with("[::]:");
  return is_wildcard ? listen.replace(0, listen.rfind(':'), HostName()) : listen;
}

bool OpenInBrowser(const std::string& url) {
  const std::string browser = BrowserCommand();
  if (browser.empty()) return false;
  const Result<std::string> folder = MakeTemporaryFolder("berth-open");
  if (!folder) return false;
  if (ReplaceFile(*folder + "/open.html", RedirectingPage(url)) &&
      Spawn({.argv = {"/bin/sh", "-fc", kOpenThenRemove, "sh", browser, *folder},
             .new_session = true})) {
    return true;
  }
  std::error_code ignored;
  std::filesystem::remove_all(*folder, ignored);
  return false;
}

}  // namespace berth::dashboard
