#include "control/pools/venue_check.h"

#include <algorithm>

#include "base/text.h"

namespace berth::control {
namespace {

// A pool, and why it does not take a role.
using Miss = std::pair<std::string, Bar>;

// Nothing if some venue takes the role, or a pool that has yet to get one may.
std::optional<std::vector<Miss>> FindMisses(const Rules& rules, const Sites& sites,
                                            const internal::JobDefinition& job, int role) {
  std::vector<Miss> misses;
  const auto is_missed = [&misses](const std::string& pool, std::optional<Bar> bar) {
    if (bar) misses.emplace_back(pool, *bar);
    return bar.has_value();
  };
  for (const Venue& venue : sites.Live()) {
    if (!is_missed(venue.pool, sites.venues().FindBar(venue, job, role))) return std::nullopt;
  }
  for (const PoolRules& pool : rules.pools) {
    if (sites.MayWaitForAgents(pool, job) &&
        !is_missed(pool.name, sites.venues().FindBar(pool.name, job))) {
      return std::nullopt;
    }
  }
  return misses;
}

// Names the nearest misses, and the remedy for the first.
std::string DescribeMisses(const std::vector<Miss>& misses, bool plain) {
  constexpr size_t kMostNamed = 4;
  const Bar& nearest = misses[0].second;
  if (nearest.stage == Bar::Stage::kElsewhere) return "it can run only in " + nearest.cause;
  std::vector<std::string> parts;
  for (const auto& [pool, bar] : misses) {
    if (bar.stage == Bar::Stage::kElsewhere || parts.size() == kMostNamed) break;
    const std::string part =
        fmt::format("{} {}", plain ? "this server" : "pool " + pool, bar.cause);
    if (std::ranges::count(parts, part) == 0) parts.push_back(part);
  }
  std::string text = fmt::format("{}: {}", parts[0], nearest.remedy);
  if (parts.size() == 1) return text;
  return fmt::format("{}. Nor does another take it: {}", text,
                     Join(std::span(parts).subspan(1), "; "));
}

}  // namespace

Result<> CheckSomeVenueTakes(const Rules& rules, const Sites& sites,
                             const internal::JobDefinition& job, int role) {
  std::optional<std::vector<Miss>> misses = FindMisses(rules, sites, job, role);
  if (!misses) return {};
  std::ranges::sort(*misses, {}, [](const Miss& miss) {
    return std::tuple(-static_cast<int>(miss.second.stage), miss.first, miss.second.cause);
  });
  const Bar& nearest = misses->front().second;
  const ErrorCode code =
      nearest.stage == Bar::Stage::kAccount ? ErrorCode::kDenied : ErrorCode::kRefused;
  return InField<void>(nearest.field,
                       Fail(code, "{}", DescribeMisses(*misses, sites.venues().plain())));
}

}  // namespace berth::control
