#include "api/accounts.h"

#include <pwd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/files.h"

namespace berth::api {
namespace {

constexpr Duration kMemory = std::chrono::minutes(1);

Result<std::optional<Account>> LookUp(const Accounts::UidOrName& key) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 65536> strings;
  const auto* name = std::get_if<std::string>(&key);
  errno = name != nullptr
              ? getpwnam_r(name->c_str(), &entry, strings.data(), strings.size(), &found)
              : getpwuid_r(std::get<uint32_t>(key), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) return Account{found->pw_name, found->pw_uid};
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
