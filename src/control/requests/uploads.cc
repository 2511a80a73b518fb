#include "control/requests/uploads.h"

#include "base/quantity.h"
#include "base/then.h"
#include "schema/job_rules.h"

namespace berth::control {
namespace {

constexpr size_t kLargestPart = size_t{1024} * 1024;

}  // namespace

Uploads::Uploads(Loop& loop, Store& store, Backend& backend, const Rules& rules)
    : loop_(loop), store_(store), backend_(backend), rules_(rules) {}

void Uploads::Put(const Principal& caller, const v1::PutUploadRequest& request,
                  const Callback<v1::Upload>& done) {
  if (const Result<> checked = Check(request); !checked) {
    return done(std::unexpected(checked.error()));
  }
  if (const Result<> room = store_.CheckRoomForNewWork(); !room) {
    return done(std::unexpected(room.error()));
  }
  UploadRow part{.owner = caller.name,
                 .id = request.id(),
                 .size = request.size(),
                 .offset = request.offset(),
                 .data = request.data()};
  store_.PutUpload(std::move(part), loop_.Now(), Then(done, [done](const UploadRow& stored) {
                     v1::Upload upload;
                     upload.set_id(stored.id);
                     upload.set_size(stored.size);
                     upload.set_received(stored.received);
                     done(std::move(upload));
                   }));
}

void Uploads::FindComplete(const std::string& owner, std::set<std::string> ids,
                           const Callback<UploadSizes>& done, UploadSizes found) {
  if (ids.empty()) return done(std::move(found));
  const UploadRow key{.owner = owner, .id = ids.extract(ids.begin()).value(), .offset = UINT64_MAX};
  store_.ReadUpload(key, Then(done, [this, owner, ids = std::move(ids), done,
                                     found = std::move(found)](const UploadRow& row) mutable {
                      if (row.size > 0 && row.received == row.size) found[row.id] = row.size;
                      FindComplete(owner, std::move(ids), done, std::move(found));
                    }));
}

void Uploads::OnWanted(const internal::UploadPart& wanted) {
  const UploadRow key{
      .owner = wanted.upload().owner(), .id = wanted.upload().id(), .offset = wanted.offset()};
  store_.ReadUpload(key, [this, wanted](Result<UploadRow> row) {
    internal::Command command;
    internal::UploadPart& part = *command.mutable_upload_part() = wanted;
    if (!row) {
      part.set_problem(row.error().message);
    } else if (row->data.empty() || row->size != wanted.upload().size()) {
      part.set_problem("its synced folder is no longer kept: submit the job anew");
    } else {
      part.set_data(std::move(row->data));
    }
    backend_.Send(command);
  });
}

Result<> Uploads::Check(const v1::PutUploadRequest& request) const {
  BERTH_TRY(InField("id", schema::CheckUploadId(request.id())));
  if (request.size() == 0) return InField<void>("size", Invalid("give the archive's whole size"));
  if (request.size() > rules_.upload_limit) {
    return Refuse("size", "this server takes uploads of up to {}: leave data out with .gitignore",
                  FormatBytes(static_cast<int64_t>(rules_.upload_limit)));
  }
  if (request.data().size() > kLargestPart) {
    return InField<void>("data", Invalid("a part is at most 1Mi: send more parts"));
  }
  if (request.offset() > request.size() ||
      request.data().size() > request.size() - request.offset()) {
    return InField<void>("data", Invalid("this part ends past the archive's size"));
  }
  return {};
}

}  // namespace berth::control
