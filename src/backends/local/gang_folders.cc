#include "backends/local/gang_folders.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/gang.h"
#include "base/files.h"
#include "shim/codec.h"

namespace berth::backends::local {
namespace {

Result<> PutNewFile(const std::string& path, std::string_view bytes, mode_t mode) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file || fchmod(file.get(), mode) != 0) return SystemError("write " + path);
  return WriteAll(file.get(), bytes);
}

}  // namespace

Result<std::string> GangFolders::Furnish(const std::string& name, const std::string& shim,
                                         const shim::Card& card, uint32_t rank, bool in_container,
                                         shim::Launch& launch) const {
  // It is given to the owner only once it is filled, so that they cannot redirect these writes.
  outer_.Remove(name);
  const std::string outer = outer_.Path(name);
  if (access(outer.c_str(), F_OK) == 0) return Fail(ErrorCode::kConflict, "{} is in use", outer);
  BERTH_TRY(outer_.Make(name, {}));
  std::string folder = outer + "/gang";
  if (mkdir(folder.c_str(), 0) != 0 || chmod(folder.c_str(), ACCESSPERMS) != 0) {
    return SystemError("make " + folder);
  }
  BERTH_ASSIGN(const std::string program, ReadFile(shim));
  BERTH_TRY(PutNewFile(folder + "/berth-shim", program, 0555));
  BERTH_TRY(PutNewFile(folder + "/card", shim::Pack(card), 0444));
  BERTH_TRY(outer_.Make(name, launch));

  const std::string seen = in_container ? shim::kGangFolder : folder;
  const std::vector<std::string> words =
      GangWords(seen + "/berth-shim", seen + "/card", seen, rank);
  launch.command.insert(launch.command.begin(), words.begin(), words.end());
  return folder;
}

}  // namespace berth::backends::local
