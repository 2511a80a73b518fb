#pragma once

#include <string>
#include <utility>
#include <vector>

#include "backends/local/work_folders.h"
#include "base/result.h"
#include "shim/card.h"
#include "shim/protocol.h"

namespace berth::backends::local {

// The folders of `berth-shim gang`, one for each replica that runs under it. All calls block.
class GangFolders {
 public:
  explicit GangFolders(std::string parent) : outer_(std::move(parent)) {}

  // Makes one, with the card and a copy of `shim`, which the job may be unable to reach where it
  // is. `launch` then runs its command through that. Returns the folder, which a container must
  // have as kGangFolder.
  Result<std::string> Furnish(const std::string& name, const std::string& shim,
                              const shim::Card& card, uint32_t rank, bool in_container,
                              shim::Launch& launch) const;
  void Remove(const std::string& name) const { outer_.Remove(name); }
  std::vector<std::string> List() const { return outer_.List(); }

 private:
  // Each is its owner's alone. The folder in it is open to all, for the sake of an image's user.
  WorkFolders outer_;
};

}  // namespace berth::backends::local
