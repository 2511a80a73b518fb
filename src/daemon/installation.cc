#include "daemon/installation.h"

#include "base/secrets.h"
#include "daemon/state_claim.h"
#include "store/backup.h"

namespace berth::daemon {
namespace {

constexpr const char* kBackendSetting = "backend";
constexpr const char* kInstallIdSetting = "install_id";
constexpr const char* kFolderSetting = "local_folder";

}  // namespace

Result<Installation> Installation::Check(control::Store& store, const control::StoredState& stored,
                                         const ServerOptions& options, const StateFolder& folder) {
  const auto setting = [&stored](const char* name) {
    const auto found = stored.settings.find(name);
    return found == stored.settings.end() ? "" : found->second;
  };
  BERTH_TRY(CheckBackendChange(store, setting(kBackendSetting), options.backend));
  std::string folder_id;
  if (options.database && options.backend == kLocalBackend) {
    BERTH_ASSIGN(folder_id, FolderId(folder));
    BERTH_TRY(CheckFolderChange(store, setting(kFolderSetting), folder_id));
  }
  Installation installation;
  installation.id_ = setting(kInstallIdSetting);
  if (installation.id_.empty()) installation.id_ = RandomText(kInstallIdLength);
  if (options.backend == kLocalBackend) {
    BERTH_TRY(ClaimReplicas(folder, installation.id_, options.database.has_value()));
  }
  installation.lineage_ = setting(store::kLineageSetting);
  if (installation.lineage_.empty()) installation.lineage_ = installation.id_;
  const auto note = [&](const char* name, const std::string& value) {
    if (setting(name) != value) installation.changed_settings_[name] = value;
  };
  note(kBackendSetting, options.backend);
  note(kInstallIdSetting, installation.id_);
  note(kFolderSetting, folder_id);
  return installation;
}

void Installation::Record(control::Journal& journal) const {
  for (const auto& [name, value] : changed_settings_) journal.Changes().settings[name] = value;
}

}  // namespace berth::daemon
