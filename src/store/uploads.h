#pragma once

// The SQL behind control::Store's uploads. It blocks, and what writes does so in a transaction.

#include "control/store.h"
#include "store/database.h"

namespace berth::store {

Result<control::UploadRow> WriteUploadPart(Database& database, const control::UploadRow& part,
                                           Time now);
Result<control::UploadRow> SelectUploadPart(Database& database, const control::UploadRow& key);
Result<> DeleteUpload(Database& database, const std::string& owner, const std::string& id);

}  // namespace berth::store
