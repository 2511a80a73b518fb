#pragma once

#include <map>
#include <string>

#include "base/state_folder.h"
#include "control/journal.h"
#include "daemon/server_options.h"

namespace berth::daemon {

// What a database remembers of the servers that use it: their id, backend and state folder.
class Installation {
 public:
  // Refuses a server that would strand the jobs of the one before it.
  static Result<Installation> Check(control::Store& store, const control::StoredState& stored,
                                    const ServerOptions& options, const StateFolder& folder);

  const std::string& id() const { return id_; }
  // The id, unless the database is a restored copy.
  const std::string& lineage() const { return lineage_; }
  // For the first commit, so that what has changed is durable before any job starts.
  void Record(control::Journal& journal) const;

 private:
  std::string id_;
  std::string lineage_;
  std::map<std::string, std::string> changed_settings_;
};

}  // namespace berth::daemon
