#include "store/backup.h"

#include "store/copies.h"

namespace berth::store {

Result<> BackUp(const Location& source, const std::string& path) {
  BERTH_ASSIGN(const auto database, FindDatabase(source, Patience::kEndless));
  return CopyToFile(*database, path);
}

Result<> Restore(const std::string& path, const Location& target) {
  BERTH_ASSIGN(const auto file, FindDatabase(Location::OfFile(path), Patience::kEndless));
  return CopyFromFile(*file, *MakeDatabase(target, Patience::kEndless));
}

Result<> Move(const std::string& path, const Location& target) {
  BERTH_ASSIGN(const auto file, FindDatabase(Location::OfFile(path), Patience::kEndless));
  BERTH_ASSIGN(const int64_t version, KnownVersion(*file));
  if (version > 0) BERTH_TRY(RefuseIfMoved(*file));
  BERTH_TRY(CopyFromFile(*file, *MakeDatabase(target, Patience::kEndless)));
  if (const Result<> marked = MarkAsMoved(*file, target); !marked) {
    return Fail(marked.error().code, "{} has all the data, but start no server without it: {}",
                target.name(), marked.error().message);
  }
  return {};
}

bool WasMoved(const std::string& path) {
  const Result<> in_place = RefuseIfMoved(*MakeDatabase(Location::OfFile(path), Patience::kUsual));
  return !in_place && in_place.error().code == ErrorCode::kRefused;
}

}  // namespace berth::store
