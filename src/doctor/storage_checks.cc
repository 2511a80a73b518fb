#include "doctor/storage_checks.h"

#include <sys/statvfs.h>

#include <filesystem>

#include "base/quantity.h"
#include "store/inspection.h"

namespace berth::doctor {

void CheckDisk(const StateFolder& folder, Findings& findings) {
  std::filesystem::path place = folder.path();
  struct statvfs disk{};
  while (statvfs(place.c_str(), &disk) != 0) {
    if (!place.has_relative_path()) return findings.Skip("disk", "its size cannot be read");
    place = place.parent_path();
  }
  JudgeDiskSpace(place, disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize, findings);
}

void JudgeDiskSpace(const std::string& path, uint64_t free_bytes, uint64_t size_bytes,
                    Findings& findings) {
  constexpr uint64_t kNearlyFull = uint64_t{100} << 20U;
  constexpr uint64_t kLittle = uint64_t{1} << 30U;
  constexpr uint64_t kLittlePart = 20;
  constexpr const char* kMakeRoom =
      "free some space or shorten retention.logs: on a full disk no job is taken or started";
  const std::string message =
      fmt::format("{} of {} is free at {}", FormatBytes(static_cast<int64_t>(free_bytes)),
                  FormatBytes(static_cast<int64_t>(size_bytes)), path);
  if (free_bytes < kNearlyFull) return findings.Fail("disk", message, kMakeRoom);
  if (free_bytes < kLittle || free_bytes < size_bytes / kLittlePart) {
    return findings.Warn("disk", message, kMakeRoom);
  }
  findings.Ok("disk", message);
}

void CheckDatabase(const std::string& file, const std::string& url, Findings& findings) {
  const Result<store::Location> location =
      url.empty() ? store::Location::OfFile(file) : store::Location::OfUrl(url);
  if (!location) return findings.Fail("database", location.error().message, "correct --database");
  const std::string& name = location->name();
  const Result<store::Inspection> found = store::Inspect(*location);
  if (!found && found.error().code == ErrorCode::kNotFound && !location->is_postgres()) {
    return findings.Ok("database", name + " does not exist yet, and the first server makes it");
  }
  if (!found) {
    return findings.Fail("database", found.error().message,
                         location->is_postgres()
                             ? "check that PostgreSQL runs, and the URL's host, user and password"
                             : "check its permissions; if it is damaged, restore a backup");
  }
  if (found->version > found->own_version) {
    return findings.Fail("database",
                         fmt::format("{} has schema version {}, and this Berth knows only up to {}",
                                     name, found->version, found->own_version),
                         "upgrade Berth, or restore a backup from before the newer one ran");
  }
  if (!found->problems.empty()) {
    return findings.Fail("database", name + " cannot be relied on", "mend each of these",
                         found->problems);
  }
  findings.Ok(
      "database",
      found->version == found->own_version
          ? fmt::format("{} is sound, with schema version {}", name, found->version)
          : fmt::format("{} is sound; the next server brings it from schema version {} to {}", name,
                        found->version, found->own_version));
}

}  // namespace berth::doctor
