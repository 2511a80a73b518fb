#pragma once

// A backup is an SQLite file, whichever database it came from. These calls block.

#include "berth/v1/access.pb.h"
#include "store/location.h"

namespace berth::store {

// Each restore gives it a new value, since a server may still be at work on the original.
inline constexpr const char* kLineageSetting = "lineage";

// Servers may be at work meanwhile. The file holds one instant, and replaces what is at `path` only
// once it is whole and synced. Only its owner may read it.
Result<> BackUp(const Location& source, const std::string& path);

// All or nothing. Refuses a target that is not empty, or whose lease is held. `entry` ends the
// target's audit trail.
Result<> Restore(const std::string& path, const Location& target, const v1::AuditEntry& entry);

// Restores an SQLite database that no server is using, which from then on refuses to be opened.
Result<> Move(const std::string& path, const Location& target, const v1::AuditEntry& entry);
// False also if the file cannot be read.
bool WasMoved(const std::string& path);

}  // namespace berth::store
