#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/loop.h"
#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::api {

// For each key, an allowance that fills at a steady rate up to a burst.
class Allowances {
 public:
  Allowances(double per_second, double burst) : per_second_(per_second), burst_(burst) {}

  // False if less than one is left.
  bool Take(const std::string& key, Time now);
  void GiveBack(const std::string& key);

 private:
  struct Debt {
    double owed = 0;
    Time since;
  };

  double OwedAt(const Debt& debt, Time now) const;

  double per_second_;
  double burst_;
  std::unordered_map<std::string, Debt> debts_;
  // Paid debts are forgotten once there are this many.
  size_t sweep_at_ = 0;
};

// Bounds each user's requests: how many a second, and how many that last at once.
class Throttle {
 public:
  explicit Throttle(Loop& loop) : loop_(loop) { Configure({}); }

  void Configure(const v1::LimitsConfig& config);

  Result<> Admit(const std::string& user);
  // The stream counts until the subscription is dropped.
  Result<Subscription> OpenStream(const std::string& user);

 private:
  using StreamCounts = std::unordered_map<std::string, uint32_t>;

  Loop& loop_;
  uint32_t per_second_ = 0;
  uint32_t most_streams_ = 0;
  bool lacks_files_ = false;
  Allowances requests_{0, 0};
  // Shared, since a call may outlive this.
  std::shared_ptr<StreamCounts> streams_ = std::make_shared<StreamCounts>();
};

}  // namespace berth::api
