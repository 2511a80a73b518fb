#include "api/throttle.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "net/connection_room.h"
#include "schema/config_rules_limits.h"

namespace berth::api {
namespace {

constexpr uint32_t kUsualRequestsPerSecond = 10'000;
// One verb may make several requests.
constexpr uint32_t kSmallestBurst = 20;

std::unexpected<Error> TryInASecond(std::string message) {
  return std::unexpected(Error{
      .code = ErrorCode::kExhausted, .message = std::move(message), .retry_after_seconds = 1});
}

}  // namespace

bool Allowances::Take(const std::string& key, Time now) {
  if (debts_.size() >= sweep_at_) {
    std::erase_if(debts_, [&](const auto& each) { return OwedAt(each.second, now) == 0; });
    sweep_at_ = 2 * debts_.size() + 1024;
  }
  Debt& debt = debts_[key];
  debt = {OwedAt(debt, now), now};
  if (debt.owed + 1 > burst_) return false;
  debt.owed += 1;
  return true;
}

void Allowances::GiveBack(const std::string& key) {
  if (const auto debt = debts_.find(key); debt != debts_.end()) debt->second.owed -= 1;
}

// A clock that is set back adds nothing to a debt.
double Allowances::OwedAt(const Debt& debt, Time now) const {
  return std::max(0.0, debt.owed - per_second_ * std::max(0.0, ToSeconds(now - debt.since)));
}

void Throttle::Configure(const v1::LimitsConfig& config) {
  most_streams_ = schema::StreamLimit(config);
  // A low limit on open files leaves fewer connections than the config has, and one user must not
  // take them all.
  const size_t connections = net::AffordableConnections(schema::ConnectionLimit(config));
  lacks_files_ = connections <= most_streams_;
  if (lacks_files_) most_streams_ = static_cast<uint32_t>(connections / 2);
  const uint32_t per_second =
      config.has_requests_per_second() ? config.requests_per_second() : kUsualRequestsPerSecond;
  if (std::exchange(per_second_, per_second) == per_second) return;
  requests_ = Allowances(per_second, std::max(per_second, kSmallestBurst));
}

Result<> Throttle::Admit(const std::string& user) {
  if (requests_.Take(user, loop_.Now())) return {};
  return TryInASecond(
      fmt::format("{} makes more than {} a second: slow down, or ask an operator to raise "
                  "limits.requestsPerSecond",
                  user, Count(per_second_, "request")));
}

Result<Subscription> Throttle::OpenStream(const std::string& user) {
  uint32_t& open = (*streams_)[user];
  if (open >= most_streams_) {
    return TryInASecond(fmt::format(
        "{} has {} waits, streams and sessions open, which is the limit: close some, or ask an "
        "operator to raise {}",
        user, open, lacks_files_ ? "the server's limit on open files" : "limits.streamsPerUser"));
  }
  ++open;
  return Subscription(nullptr, [streams = streams_, user](void*) {
    if (--streams->at(user) == 0) streams->erase(user);
  });
}

}  // namespace berth::api
