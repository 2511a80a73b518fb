#include "cli/services.h"

#include <unistd.h>

#include <array>

#include "cli/background.h"

namespace berth::cli {
namespace {

constexpr std::array kSystemServices = {kServerService, kAgentService};

}  // namespace

bool SystemService::IsEnabled() const {
  // Once the package is removed, this link leads nowhere.
  const std::string link =
      fmt::format("/etc/systemd/system/multi-user.target.wants/{}.service", unit);
  return access(link.c_str(), F_OK) == 0;
}

std::string SystemService::HowToStart() const {
  return fmt::format("mend what `journalctl -u {0}` says, and run `systemctl start {0}`", unit);
}

const SystemService* FindServiceInUse() {
  for (const SystemService& service : kSystemServices) {
    if (service.IsEnabled() || IsHeld(StateFolder::Find(service.folder).value())) {
      return &service;
    }
  }
  return nullptr;
}

const SystemService* EnabledServiceOn(const StateFolder& folder) {
  for (const SystemService& service : kSystemServices) {
    if (folder.path() == service.folder && service.IsEnabled()) return &service;
  }
  return nullptr;
}

}  // namespace berth::cli
