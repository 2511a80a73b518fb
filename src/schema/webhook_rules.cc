#include "schema/webhook_rules.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/time.h"
#include "schema/config_rules.h"
#include "schema/field_checks.h"
#include "schema/names.h"

namespace berth::schema {
namespace {

constexpr size_t kLongestWebhookUrl = 2048;

// What stands between the scheme and the path. `url` has a scheme.
std::string_view AuthorityOfUrl(std::string_view url) {
  url.remove_prefix(url.find("//") + 2);
  return url.substr(0, url.find_first_of("/?"));
}

Result<> CheckOpenUrl(std::string_view url) {
  BERTH_TRY(CheckWebhookUrl(url));
  if (!AuthorityOfUrl(url).contains('@')) return {};
  return Invalid("a password does not belong in the config: put the URL in a file, as urlFile");
}

Result<> CheckWebhookTarget(const v1::WebhookConfig& webhook) {
  const std::initializer_list<bool> given = {webhook.has_url(), webhook.has_url_file(),
                                             webhook.has_url_prefix()};
  if (std::ranges::count(given, true) != 1) {
    return Invalid("give exactly one of url, urlFile and urlPrefix");
  }
  if (webhook.has_url()) return InField("url", CheckOpenUrl(webhook.url()));
  if (!webhook.has_url_prefix()) return {};
  BERTH_TRY(InField("urlPrefix", CheckOpenUrl(webhook.url_prefix())));
  if (!webhook.url_prefix().ends_with('/')) {
    return InField<void>("urlPrefix",
                         Invalid("end it with /, so that no other host or folder begins alike"));
  }
  if (webhook.has_on_request()) {
    return InField<void>("onRequest",
                         Invalid("with urlPrefix only jobs that ask are told of: leave this out"));
  }
  return {};
}

Result<> CheckWebhook(const v1::WebhookConfig& webhook, const v1::Config& config) {
  BERTH_TRY(InField("name", CheckName(webhook.name())));
  BERTH_TRY(CheckWebhookTarget(webhook));
  for (const std::string& queue : webhook.queues()) {
    if (queue == kDefaultQueue ||
        std::ranges::count(config.queues(), queue, &v1::QueueConfig::name) > 0) {
      continue;
    }
    return InField<void>("queues", Invalid("there is no queue \"{}\"", Printable(queue)));
  }
  BERTH_TRY(InField("notifyOn", CheckEndStates(webhook.notify_on())));
  if (webhook.has_format()) {
    BERTH_TRY(InField("format", CheckChoice(webhook.format(), {"json", "slack"})));
  }
  if (webhook.has_timeout()) BERTH_TRY(InField("timeout", ParseTimeout(webhook.timeout())));
  if (!webhook.has_give_up_after()) return {};
  BERTH_TRY(InField("giveUpAfter", ParseTimeout(webhook.give_up_after())));
  return {};
}

}  // namespace

Result<> CheckWebhooks(const v1::Config& config) {
  std::set<std::string_view> names;
  for (int i = 0; i < config.webhooks_size(); ++i) {
    const v1::WebhookConfig& webhook = config.webhooks(i);
    const std::string field = fmt::format("webhooks[{}]", i);
    BERTH_TRY(InField(field, CheckWebhook(webhook, config)));
    if (names.insert(webhook.name()).second) continue;
    return InField<void>(field + ".name", Invalid("another webhook is named {}", webhook.name()));
  }
  return {};
}

Result<> CheckWebhookUrl(std::string_view url) {
  if ((!url.starts_with("https://") && !url.starts_with("http://")) ||
      AuthorityOfUrl(url).empty()) {
    return Invalid("write a URL like https://hooks.example.com/berth");
  }
  if (url.size() > kLongestWebhookUrl) {
    return Invalid("a URL has at most {} characters", kLongestWebhookUrl);
  }
  const auto is_plain = [](char each) {
    return each > ' ' && each <= '~' && !std::string_view("\"#<>\\^`{|}").contains(each);
  };
  if (std::ranges::all_of(url, is_plain)) return {};
  return Invalid("it has a space, a # or another character that a URL must write as %XX");
}

Result<> CheckEndStates(const google::protobuf::RepeatedPtrField<std::string>& states) {
  for (const std::string& state : states) {
    BERTH_TRY(CheckChoice(state, {"succeeded", "failed", "cancelled"}));
  }
  return {};
}

bool AllowsUrl(const v1::WebhookConfig& webhook, std::string_view url) {
  if (!webhook.has_url_prefix() || !url.starts_with(webhook.url_prefix()) ||
      !CheckWebhookUrl(url)) {
    return false;
  }
  url.remove_prefix(webhook.url_prefix().size());
  const std::string path = ToLower(url.substr(0, url.find('?')));
  // A parent folder; and a dot, a slash, a backslash or a percent sign in disguise.
  return std::ranges::none_of(std::initializer_list<const char*>{"..", "%2e", "%2f", "%5c", "%25"},
                              [&](const char* way_out) { return path.contains(way_out); });
}

}  // namespace berth::schema
