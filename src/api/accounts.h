#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/loop.h"
#include "base/result.h"
#include "base/worker.h"

namespace berth::api {

struct Account {
  std::string name;
  uint32_t uid = 0;
  // Only of one that was found by its uid.
  std::vector<std::string> groups;
};

// This machine's accounts. They may live in a slow directory service, so they are looked up on a
// thread and remembered for a while. The loop must have stopped before this is destroyed.
class Accounts {
 public:
  using UidOrName = std::variant<uint32_t, std::string>;

  static constexpr Duration kMemory = std::chrono::minutes(1);

  explicit Accounts(Loop& loop) : loop_(loop) {}

  // Gives nothing if there is no such account. `done` may come before this returns.
  void Find(const UidOrName& key, Callback<std::optional<Account>> done);

 private:
  struct Remembered {
    std::optional<Account> account;
    Time until;
  };

  Loop& loop_;
  std::map<UidOrName, Remembered> remembered_;
  Worker worker_;
};

}  // namespace berth::api
