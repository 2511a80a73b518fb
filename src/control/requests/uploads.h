#pragma once

#include <map>
#include <set>
#include <string>

#include "control/backend.h"
#include "control/principal.h"
#include "control/rules.h"
#include "control/store.h"

namespace berth::control {

// By id.
using UploadSizes = std::map<std::string, uint64_t>;

// Takes synced folders from clients into the store, and from there to the backend.
class Uploads {
 public:
  Uploads(Loop& loop, Store& store, Backend& backend, const Rules& rules);

  void Put(const Principal& caller, const v1::PutUploadRequest& request,
           const Callback<v1::Upload>& done);
  // Those of `ids` that the owner has sent whole, added to `found`.
  void FindComplete(const std::string& owner, std::set<std::string> ids,
                    const Callback<UploadSizes>& done, UploadSizes found = {});
  void OnWanted(const internal::UploadPart& wanted);

 private:
  Result<> Check(const v1::PutUploadRequest& request) const;

  Loop& loop_;
  Store& store_;
  Backend& backend_;
  const Rules& rules_;
};

}  // namespace berth::control
