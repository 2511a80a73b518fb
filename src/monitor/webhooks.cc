#include "monitor/webhooks.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/check.h"
#include "base/log.h"
#include "control/notify_rules.h"
#include "control/views.h"
#include "schema/job_rules.h"
#include "schema/webhook_rules.h"

namespace berth::monitor {
namespace {

constexpr std::string_view kNoticeSetting = "webhook/";
constexpr int kStatusGone = 410;
constexpr Duration kUsualPatience = std::chrono::hours(24);
constexpr Duration kFirstRetry = std::chrono::seconds(1);
constexpr Duration kLongestRetry = std::chrono::minutes(5);
// After a failure the whole lane rests, so that a long backlog does not hammer a dead receiver.
constexpr Duration kShortestRest = std::chrono::milliseconds(100);
constexpr Duration kLongestRest = std::chrono::hours(1);

std::string SettingOf(const internal::Notice& notice) {
  return std::string(kNoticeSetting) + notice.id();
}

Time GiveUpTime(const v1::WebhookConfig& webhook, const internal::Notice& notice) {
  return Time(Duration(notice.made_micros())) +
         ParseDuration(webhook.give_up_after()).value_or(kUsualPatience);
}

Duration RetryDelay(int tries) {
  constexpr int kMostDoublings = 16;
  return std::min(kFirstRetry * (int64_t{1} << std::min(tries - 1, kMostDoublings)), kLongestRetry);
}

std::string DescribeFailure(const Result<Receipt>& receipt) {
  if (!receipt) return receipt.error().message;
  return fmt::format("it answered with the status {}{}", receipt->status,
                     receipt->status / 100 == 3 ? ", and redirects are not followed" : "");
}

void LogAbout(const internal::Notice& notice, const std::string& message) {
  const std::array fields = {LogField("job", static_cast<int64_t>(notice.job().id())),
                             LogField("user", notice.job().owner()),
                             LogField("webhook", notice.webhook())};
  WriteLog(LogLevel::kWarning, message, fields);
}

}  // namespace

Webhooks::LaneKey Webhooks::KeyOf(const internal::Notice& notice) {
  return {notice.webhook(), notice.url().empty() ? "" : notice.job().owner()};
}

void Webhooks::Attach(const control::Rules& rules, control::Journal& journal,
                      const control::StoredState& stored) {
  rules_ = &rules;
  journal_ = &journal;
  for (auto each = stored.settings.lower_bound(std::string(kNoticeSetting));
       each != stored.settings.end() && each->first.starts_with(kNoticeSetting); ++each) {
    internal::Notice notice;
    if (!notice.ParseFromString(each->second) || SettingOf(notice) != each->first) {
      LogError("the stored notice {} is damaged, and is dropped", each->first);
      journal.Changes().settings[each->first] = std::nullopt;
      continue;
    }
    ++lanes_[KeyOf(notice)].size;
    Queue(KeyOf(notice), {each->second}, loop_.Now());
  }
}

void Webhooks::OnMoved(const control::JobRecord& job, uint64_t event) {
  if (!schema::HasEnded(job.state()) || job.is_task()) return;
  const std::vector<control::Recipient> recipients = control::RecipientsOf(*rules_, job);
  if (recipients.empty()) return;
  internal::Notice notice;
  notice.set_made_micros(loop_.Now().time_since_epoch().count());
  *notice.mutable_job() = control::ToSummary(job);
  notice.mutable_job()->clear_message();
  notice.mutable_job()->clear_warnings();
  for (size_t i = 0; i < recipients.size(); ++i) {
    // The time keeps ids apart where a restored backup repeats the events' numbers.
    notice.set_id(fmt::format("msg_{}_{}_{}", notice.made_micros(), event, i));
    notice.set_webhook(recipients[i].webhook->name());
    notice.set_url(recipients[i].url);
    Add(notice);
  }
}

void Webhooks::Add(const internal::Notice& notice) {
  const LaneKey key = KeyOf(notice);
  Lane& lane = lanes_[key];
  if (lane.size >= (notice.url().empty() ? kMostWaiting : kMostWaitingForUser)) {
    ++outcomes_[notice.webhook()].dropped;
    if (std::exchange(lane.overflows, true)) return;
    return LogAbout(notice, fmt::format("{} notices wait for webhook {}: dropping new ones until "
                                        "some are delivered",
                                        lane.size, notice.webhook()));
  }
  ++lane.size;
  Waiting waiting{notice.SerializeAsString()};
  journal_->Changes().settings[SettingOf(notice)] = waiting.bytes;
  journal_->WhenDurable(
      [this, key, waiting = std::move(waiting)] { Queue(key, waiting, loop_.Now()); });
}

void Webhooks::Queue(const LaneKey& key, Waiting waiting, Time due) {
  Lane& lane = lanes_.at(key);
  lane.waiting.emplace(due, std::move(waiting));
  lane.timer = loop_.After(Duration::zero(), [this, key] { Advance(key); });
}

void Webhooks::Advance(const LaneKey& key) {
  Lane& lane = lanes_.at(key);
  const Time now = loop_.Now();
  while (!lane.waiting.empty() && lane.in_flight < kMostInFlight) {
    const Time due = std::max(lane.waiting.begin()->first, lane.rests_until);
    if (due > now) {
      lane.timer = loop_.After(due - now, [this, key] { Advance(key); });
      return;
    }
    Try(key, std::move(lane.waiting.extract(lane.waiting.begin()).mapped()));
  }
  if (lane.size == 0) lanes_.erase(key);
}

void Webhooks::Try(const LaneKey& key, Waiting waiting) {
  internal::Notice notice;
  BERTH_CHECK(notice.ParseFromString(waiting.bytes));
  const v1::WebhookConfig* webhook = FindWebhook(notice);
  if (webhook == nullptr) return Drop(notice, "the config no longer allows it");
  if (waiting.tries > 0 && loop_.Now() > GiveUpTime(*webhook, notice)) {
    return Drop(notice, fmt::format("all {} tries failed", waiting.tries));
  }
  ++waiting.tries;
  ++lanes_.at(key).in_flight;
  courier_.Send(*webhook, notice,
                [this, notice, waiting = std::move(waiting)](const Result<Receipt>& receipt) {
                  OnTried(notice, waiting, receipt);
                });
}

void Webhooks::OnTried(const internal::Notice& notice, Waiting waiting,
                       const Result<Receipt>& receipt) {
  const LaneKey key = KeyOf(notice);
  Lane& lane = lanes_.at(key);
  --lane.in_flight;
  Outcomes& outcomes = outcomes_[notice.webhook()];
  if (receipt && receipt->status / 100 == 2) {
    ++outcomes.delivered;
    if (!std::exchange(outcomes.problem, "").empty()) {
      LogInfo("webhook {} takes notices again", notice.webhook());
    }
    Forget(notice);
    return Advance(key);
  }
  ++outcomes.failed;
  const std::string failure = DescribeFailure(receipt);
  if (notice.url().empty() ? outcomes.problem.empty() : waiting.tries == 1) {
    LogAbout(notice, fmt::format("cannot deliver to webhook {}: {}", notice.webhook(), failure));
  }
  if (notice.url().empty()) outcomes.problem = failure;
  const Duration asked = receipt ? receipt->retry_after : Duration::zero();
  lane.rests_until =
      std::max(lane.rests_until, loop_.Now() + std::clamp(asked, kShortestRest, kLongestRest));
  if (receipt && receipt->status == kStatusGone) {
    Drop(notice, failure);
    return Advance(key);
  }
  const Time due = loop_.Now() + RetryDelay(waiting.tries);
  Queue(key, std::move(waiting), due);
}

void Webhooks::Drop(const internal::Notice& notice, std::string_view why) {
  ++outcomes_[notice.webhook()].dropped;
  LogAbout(notice, fmt::format("giving up telling webhook {} of job {}: {}", notice.webhook(),
                               notice.job().id(), why));
  Forget(notice);
}

void Webhooks::Forget(const internal::Notice& notice) {
  --lanes_.at(KeyOf(notice)).size;
  journal_->Changes().settings[SettingOf(notice)] = std::nullopt;
}

const v1::WebhookConfig* Webhooks::FindWebhook(const internal::Notice& notice) const {
  const auto found =
      std::ranges::find(rules_->webhooks, notice.webhook(), &v1::WebhookConfig::name);
  if (found == rules_->webhooks.end()) return nullptr;
  const bool allowed =
      notice.url().empty() ? !found->has_url_prefix() : schema::AllowsUrl(*found, notice.url());
  return allowed ? &*found : nullptr;
}

std::vector<std::string> Webhooks::Problems() const {
  std::vector<std::string> problems;
  for (const v1::WebhookConfig& webhook : rules_->webhooks) {
    const auto found = outcomes_.find(webhook.name());
    if (found == outcomes_.end() || found->second.problem.empty()) continue;
    problems.push_back(fmt::format("webhook {}: {}", webhook.name(), found->second.problem));
  }
  return problems;
}

void Webhooks::Report(Sheet& sheet) const {
  const auto delivered = sheet.Counter("berth_webhook_deliveries_total", "Notices that arrived.");
  const auto failed = sheet.Counter("berth_webhook_failures_total", "Tries that failed.");
  const auto dropped = sheet.Counter("berth_webhook_drops_total", "Notices that were given up.");
  const auto backlog = sheet.Gauge("berth_webhook_backlog", "Notices that have yet to arrive.");
  for (const v1::WebhookConfig& webhook : rules_->webhooks) {
    for (const Sheet::Metric& metric : {delivered, failed, dropped, backlog}) {
      metric.Add({{"webhook", webhook.name()}}, 0);
    }
  }
  for (const auto& [name, outcomes] : outcomes_) {
    delivered.Add({{"webhook", name}}, outcomes.delivered);
    failed.Add({{"webhook", name}}, outcomes.failed);
    dropped.Add({{"webhook", name}}, outcomes.dropped);
  }
  for (const auto& [key, lane] : lanes_) {
    backlog.Add({{"webhook", key.first}}, static_cast<double>(lane.size));
  }
}

}  // namespace berth::monitor
