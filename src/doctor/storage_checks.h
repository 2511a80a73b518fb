#pragma once

#include <cstdint>

#include "base/state_folder.h"
#include "doctor/findings.h"

namespace berth::doctor {

void CheckDisk(const StateFolder& folder, Findings& findings);
// The part of that which judges the figures.
void JudgeDiskSpace(const std::string& path, uint64_t free_bytes, uint64_t size_bytes,
                    Findings& findings);

// PostgreSQL at `url` if that is given, else the SQLite `file`.
void CheckDatabase(const std::string& file, const std::string& url, Findings& findings);

}  // namespace berth::doctor
