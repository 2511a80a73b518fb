#pragma once

// Taking a state folder for one server or agent.

#include <string>

#include "base/files.h"
#include "base/state_folder.h"
#include "control/store.h"

namespace berth::daemon {

inline constexpr size_t kInstallIdLength = 8;

// Where an agent keeps its credential.
inline std::string IdentityFile(const StateFolder& folder) { return folder.path() + "/identity"; }

// Makes the folder if need be, locks it for as long as the descriptor is open, and makes what is in
// it private. In a `shared` folder others can still reach the socket.
Result<Fd> ClaimStateFolder(const StateFolder& folder, bool shared);
Result<Fd> ClaimAgentFolder(const StateFolder& folder, bool shared);

// Made at the first call, which marks the folder as that of a server with --database.
Result<std::string> FolderId(const StateFolder& folder);

// Whether its berth.db holds anything that has not been moved.
bool HasOwnDatabase(const StateFolder& folder);

// Refuses to pass over the jobs of the folder's SQLite database, or of the shared one that it was
// used with. Their replicas would be stopped as strays.
Result<> CheckDatabaseChange(const StateFolder& folder, bool is_shared);

// Notes whose replicas the local backend starts in the folder. While there are any, it refuses the
// shared database of another installation, whose server would stop them as strays.
Result<> ClaimReplicas(const StateFolder& folder, const std::string& install_id, bool is_shared);

// Refuses the local backend while jobs run that it started from a state folder other than `id`'s.
Result<> CheckFolderChange(control::Store& store, const std::string& former, const std::string& id);

// Refuses `backend` while the store holds unfinished jobs that were given to another.
Result<> CheckBackendChange(control::Store& store, const std::string& former,
                            const std::string& backend);

}  // namespace berth::daemon
