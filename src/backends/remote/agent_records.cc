#include "backends/remote/agent_records.h"

#include "base/secrets.h"

namespace berth::remote {
namespace {

constexpr std::string_view kInvitationPrefix = "berth_invitation_";

std::string SettingOf(const std::string& name) { return "agent/" + name; }

}  // namespace

Result<> AgentRecords::Restore(const std::map<std::string, std::string>& settings) {
  for (const auto& [key, value] : settings) {
    if (!key.starts_with(SettingOf(""))) continue;
    wire::AgentRecord record;
    if (!record.ParseFromString(value) || key != SettingOf(record.name())) {
      return Fail(ErrorCode::kInternal, "the database's record {} is damaged", key);
    }
    name_by_hash_[record.hash()] = record.name();
    by_name_[record.name()] = record;
  }
  return {};
}

wire::AgentRecord* AgentRecords::Find(const std::string& name) {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &found->second;
}

wire::AgentRecord* AgentRecords::FindByHash(const std::string& hash) {
  const auto found = name_by_hash_.find(hash);
  return found == name_by_hash_.end() ? nullptr : Find(found->second);
}

std::optional<Result<std::string>> AgentRecords::Recognise(std::string_view bearer) const {
  const bool is_invitation = bearer.starts_with(kInvitationPrefix);
  if (!is_invitation && !bearer.starts_with(kCredentialPrefix)) return std::nullopt;
  std::string hash = Sha256(is_invitation ? bearer : bearer.substr(bearer.rfind('_') + 1));
  if (name_by_hash_.contains(hash)) return Result<std::string>(std::move(hash));
  const auto refuse = [](ErrorCode code, const char* message) {
    return Result<std::string>(std::unexpect, Error{code, message});
  };
  // An agent that hears of its removal stops its jobs, which a crash could not take back.
  if (erased_hashes_.contains(hash)) {
    return refuse(ErrorCode::kUnavailable, "the credential has just changed");
  }
  if (is_invitation) {
    return refuse(ErrorCode::kUnauthenticated, "the invitation was used already, or withdrawn");
  }
  if (bearer.starts_with(Credential(install_id_, ""))) {
    return refuse(kRemoved, "this agent was removed from the server");
  }
  return refuse(ErrorCode::kUnauthenticated,
                "the server has another database than the one that this agent joined");
}

std::string AgentRecords::Invite(const std::string& pool, const std::string& name, bool is_worker) {
  std::string token = std::string(kInvitationPrefix) + RandomText(kSecretLength);
  wire::AgentRecord& record = by_name_[name];
  record.set_name(name);
  record.mutable_site()->set_pool(pool);
  if (is_worker) record.mutable_site()->set_kind(internal::Site::WORKER);
  SetHash(record, Sha256(token));
  Save(record);
  return token;
}

wire::AgentRecord& AgentRecords::Enrol(const std::string& name, const std::string& pool,
                                       const wire::Hello& hello, Time now) {
  wire::AgentRecord& record = by_name_[name];
  record.set_name(name);
  record.set_join_micros(now.time_since_epoch().count());
  internal::Site& site = *record.mutable_site();
  site.set_agent(name);
  site.set_pool(pool);
  // Only an invitation makes a worker.
  if (hello.site().kind() == internal::Site::CLUSTER) site.set_kind(internal::Site::CLUSTER);
  SetHash(record, Sha256(hello.secret()));
  Save(record);
  return record;
}

void AgentRecords::Save(const wire::AgentRecord& record) {
  journal_->Changes().settings[SettingOf(record.name())] = record.SerializeAsString();
}

void AgentRecords::Erase(const std::string& name) {
  const auto entry = by_name_.extract(name);
  if (!entry) return;
  name_by_hash_.erase(entry.mapped().hash());
  journal_->Changes().settings[SettingOf(entry.key())] = std::nullopt;
  erased_hashes_.insert(entry.mapped().hash());
  journal_->WhenDurable([this, hash = entry.mapped().hash()] { erased_hashes_.erase(hash); });
}

void AgentRecords::SetHash(wire::AgentRecord& record, std::string hash) {
  name_by_hash_.erase(record.hash());
  name_by_hash_[hash] = record.name();
  record.set_hash(std::move(hash));
}

}  // namespace berth::remote
