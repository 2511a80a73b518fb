#include "api/accounts.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/files.h"

namespace berth::api {
namespace {

std::vector<std::string> GroupsOf(const passwd& account) {
  int count = 64;
  std::vector<gid_t> ids(count);
  while (getgrouplist(account.pw_name, account.pw_gid, ids.data(), &count) < 0) {
    count = std::max(count, static_cast<int>(2 * ids.size()));
    ids.resize(count);
  }
  ids.resize(count);
  std::vector<std::string> names;
  // An entry lists the group's members, who may be thousands.
  std::vector<char> strings(16384);
  for (const gid_t id : ids) {
    group entry{};
    group* found = nullptr;
    while (getgrgid_r(id, &entry, strings.data(), strings.size(), &found) == ERANGE) {
      strings.resize(2 * strings.size());
    }
    names.push_back(found != nullptr ? found->gr_name : std::to_string(id));
  }
  return names;
}

Result<std::optional<Account>> LookUp(const Accounts::UidOrName& key) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 65536> strings;
  const auto* name = std::get_if<std::string>(&key);
  errno = name != nullptr
              ? getpwnam_r(name->c_str(), &entry, strings.data(), strings.size(), &found)
              : getpwuid_r(std::get<uint32_t>(key), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) {
    return Account{found->pw_name, found->pw_uid,
                   name == nullptr ? GroupsOf(*found) : std::vector<std::string>()};
  }
  if (errno == 0 || errno == ENOENT || errno == ESRCH) return std::nullopt;
  return SystemError("look up the caller's account");
}

}  // namespace

void Accounts::Find(const UidOrName& key, Callback<std::optional<Account>> done) {
  if (const auto known = remembered_.find(key);
      known != remembered_.end() && loop_.Now() < known->second.until) {
    return done(known->second.account);
  }
  worker_.Run([this, key, done = std::move(done)]() mutable {
    loop_.Post([this, key, done = std::move(done), account = LookUp(key)] {
      if (account) remembered_[key] = {*account, loop_.Now() + kMemory};
      const auto known = remembered_.find(key);
      // While lookups fail, the last answer stands.
      done(known == remembered_.end() ? account : known->second.account);
    });
  });
}

}  // namespace berth::api
