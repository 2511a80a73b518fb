#include "store/uploads.h"

namespace berth::store {
namespace {

using control::UploadRow;

Result<UploadRow> SelectHead(Database& database, const UploadRow& key) {
  UploadRow head{.owner = key.owner, .id = key.id, .offset = key.offset};
  BERTH_TRY(database.Run("SELECT size, received FROM uploads WHERE owner = ? AND id = ?",
                         {key.owner, key.id}, [&head](const Row& row) {
                           head.size = row.Integer(0);
                           head.received = row.Integer(1);
                           return false;
                         }));
  return head;
}

}  // namespace

Result<UploadRow> WriteUploadPart(Database& database, const UploadRow& part, Time now) {
  BERTH_ASSIGN(UploadRow head, SelectHead(database, part));
  if (head.size != part.size) {
    BERTH_TRY(DeleteUpload(database, part.owner, part.id));
    head = {part.owner, part.id, part.size};
  }
  if (part.offset == head.received && !part.data.empty()) {
    BERTH_TRY(database.Run("INSERT INTO upload_parts VALUES (?, ?, ?, ?)",
                           {part.owner, part.id, Signed(part.offset), Blob{part.data}}));
    head.received += part.data.size();
  }
  BERTH_TRY(
      database.Run("INSERT INTO uploads VALUES (?, ?, ?, ?, ?) ON CONFLICT (owner, id) DO UPDATE "
                   "SET received = excluded.received, touched = excluded.touched",
                   {part.owner, part.id, Signed(head.size), Signed(head.received), Micros(now)}));
  return head;
}

Result<UploadRow> SelectUploadPart(Database& database, const UploadRow& key) {
  BERTH_ASSIGN(UploadRow part, SelectHead(database, key));
  BERTH_TRY(database.Run("SELECT data FROM upload_parts WHERE owner = ? AND id = ? AND start = ?",
                         {key.owner, key.id, Signed(key.offset)}, [&part](const Row& row) {
                           part.data = row.Bytes(0);
                           return false;
                         }));
  return part;
}

Result<> DeleteUpload(Database& database, const std::string& owner, const std::string& id) {
  BERTH_TRY(database.Run("DELETE FROM upload_parts WHERE owner = ? AND id = ?", {owner, id}));
  return database.Run("DELETE FROM uploads WHERE owner = ? AND id = ?", {owner, id});
}

}  // namespace berth::store
