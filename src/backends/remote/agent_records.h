#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "backends/remote/protocol.h"
#include "control/journal.h"

namespace berth::remote {

// The agents that have joined or are invited, kept among the journal's settings with only the hash
// of each secret. A record stays in its place until it is erased.
class AgentRecords {
 public:
  explicit AgentRecords(std::string install_id) : install_id_(std::move(install_id)) {}

  Result<> Restore(const std::map<std::string, std::string>& settings);
  // Comes before any change.
  void Attach(control::Journal& journal) { journal_ = &journal; }

  const std::string& install_id() const { return install_id_; }
  // Null before Attach.
  control::Journal* journal() const { return journal_; }
  std::map<std::string, wire::AgentRecord>& all() { return by_name_; }
  wire::AgentRecord* Find(const std::string& name);
  wire::AgentRecord* FindByHash(const std::string& hash);

  // The hash in the record of which `bearer` is the credential or the invitation. Nothing if it has
  // the form of neither.
  std::optional<Result<std::string>> Recognise(std::string_view bearer) const;

  // Returns the token. No record has `name`.
  std::string Invite(const std::string& pool, const std::string& name, bool is_worker);
  // Makes the record of an agent that came with a pool's token, or completes its invitation.
  wire::AgentRecord& Enrol(const std::string& name, const std::string& pool,
                           const wire::Hello& hello, Time now);
  void Save(const wire::AgentRecord& record);
  void Erase(const std::string& name);

 private:
  void SetHash(wire::AgentRecord& record, std::string hash);

  std::string install_id_;
  control::Journal* journal_ = nullptr;
  std::map<std::string, wire::AgentRecord> by_name_;
  std::map<std::string, std::string> name_by_hash_;
  // Those of records that were erased, until that is durable.
  std::set<std::string> erased_hashes_;
};

}  // namespace berth::remote
