#include "control/notify_rules.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "schema/webhook_rules.h"

namespace berth::control {
namespace {

constexpr int kMostNotified = 8;

bool IsAtOrBelow(const Rules& rules, const std::string& queue, const std::string& top) {
  if (queue == top) return true;
  const auto found = rules.queues.find(top);
  return found != rules.queues.end() &&
         std::ranges::any_of(found->second.children, [&](const std::string& child) {
           return IsAtOrBelow(rules, queue, child);
         });
}

bool WebhookServes(const Rules& rules, const v1::WebhookConfig& webhook, const std::string& queue) {
  return webhook.queues().empty() ||
         std::ranges::any_of(webhook.queues(), [&](const std::string& top) {
           return IsAtOrBelow(rules, queue, top);
         });
}

bool ListsEnd(const google::protobuf::RepeatedPtrField<std::string>& states, const JobRecord& job) {
  return states.empty() || std::ranges::count(states, v1::Job::State_Name(job.state())) > 0;
}

// A refusal quotes no URL of the job's, which may be a secret.
Result<Recipient> FindRecipient(const Rules& rules, const std::string& queue,
                                const std::string& asked) {
  const bool is_url = asked.contains(':');
  if (is_url) BERTH_TRY(schema::CheckWebhookUrl(asked));
  std::vector<std::string> choices;
  for (const v1::WebhookConfig& webhook : rules.webhooks) {
    if (!WebhookServes(rules, webhook, queue)) continue;
    if (schema::AllowsUrl(webhook, asked)) return Recipient{&webhook, asked};
    if (!webhook.has_url_prefix() && webhook.name() == asked) return Recipient{&webhook};
    choices.push_back(webhook.has_url_prefix() ? "a URL below " + webhook.url_prefix()
                                               : webhook.name());
  }
  if (choices.empty()) {
    return Fail(ErrorCode::kRefused, "queue {} has no webhooks: ask an operator to add one", queue);
  }
  return Fail(ErrorCode::kRefused, "queue {} does not allow {}: choose {}", queue,
              is_url ? "this URL" : fmt::format("\"{}\"", Printable(asked)),
              Enumerate(choices, "or"));
}

}  // namespace

Result<> CheckNotify(const Rules& rules, const v1::JobSpec& spec) {
  BERTH_TRY(InField("notifyOn", schema::CheckEndStates(spec.notify_on())));
  if (spec.notify().empty() && !spec.notify_on().empty()) {
    return InField<void>("notifyOn", Invalid("also say whom to tell, as notify"));
  }
  if (spec.notify_size() > kMostNotified) {
    return InField<void>("notify", Invalid("a job has at most {}", kMostNotified));
  }
  for (const std::string& asked : spec.notify()) {
    BERTH_TRY(InField("notify", FindRecipient(rules, spec.queue(), asked)));
  }
  return {};
}

std::vector<Recipient> RecipientsOf(const Rules& rules, const JobRecord& job) {
  const v1::JobSpec& spec = job.definition.spec();
  std::vector<Recipient> recipients;
  for (const v1::WebhookConfig& webhook : rules.webhooks) {
    if (!webhook.on_request() && !webhook.has_url_prefix() &&
        WebhookServes(rules, webhook, spec.queue()) && ListsEnd(webhook.notify_on(), job)) {
      recipients.push_back({&webhook});
    }
  }
  for (const std::string& asked : spec.notify()) {
    const Result<Recipient> found = FindRecipient(rules, spec.queue(), asked);
    if (!found) {
      LogWarning("job {} has ended, and one whom it named is not told: {}", job.id,
                 found.error().message);
      continue;
    }
    const auto& states = spec.notify_on().empty() ? found->webhook->notify_on() : spec.notify_on();
    if (ListsEnd(states, job) && std::ranges::count(recipients, *found) == 0) {
      recipients.push_back(*found);
    }
  }
  return recipients;
}

}  // namespace berth::control
