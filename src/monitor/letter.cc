#include "monitor/letter.h"

#include <google/protobuf/util/time_util.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "net/base64.h"
#include "schema/json.h"
#include "schema/timestamps.h"
#include "schema/webhook_rules.h"

namespace berth::monitor {
namespace {

constexpr Duration kUsualTryTimeout = std::chrono::seconds(10);
constexpr size_t kShortestKey = 16;
constexpr size_t kLargestAnswer = size_t{1} << 20U;
constexpr std::string_view kBase64KeyPrefix = "whsec_";

struct WebhookFiles {
  std::string url;
  std::vector<std::string> keys;
  std::string authorities;
};

Result<std::string> ReadUrlFile(const std::string& path) {
  BERTH_ASSIGN(const std::string text, ReadFile(path));
  if (const Result<> valid = schema::CheckWebhookUrl(Trim(text)); !valid) {
    return Invalid("in {}, {}", path, valid.error().message);
  }
  return std::string(Trim(text));
}

// One on each line, so that a new key can be in use before the old one goes.
Result<std::vector<std::string>> ReadSigningKeys(const std::string& path) {
  BERTH_ASSIGN(const std::string text, ReadFile(path));
  std::vector<std::string> keys;
  for (std::string_view line : Split(Trim(text), '\n')) {
    line = Trim(line);
    if (line.empty() && !keys.empty()) continue;
    keys.push_back(
        line.starts_with(kBase64KeyPrefix)
            ? net::DecodeBase64(std::string(line.substr(kBase64KeyPrefix.size()))).value_or("")
            : std::string(line));
    if (keys.back().size() >= kShortestKey) continue;
    return Invalid(
        "{} needs a key of at least {} bytes: `echo whsec_$(openssl rand -base64 32)` "
        "makes one",
        path, kShortestKey);
  }
  return keys;
}

Result<std::string> ReadAuthorities(const std::string& path) {
  BERTH_ASSIGN(std::string text, ReadFile(path));
  if (text.contains("-----BEGIN CERTIFICATE-----")) return text;
  return Invalid("{} holds no certificate in PEM form", path);
}

Result<WebhookFiles> ReadWebhookFiles(const v1::WebhookConfig& webhook) {
  WebhookFiles files{.url = webhook.url()};
  if (webhook.has_url_file()) {
    BERTH_ASSIGN(files.url, InField("urlFile", ReadUrlFile(webhook.url_file())));
  }
  if (webhook.has_secret_file()) {
    BERTH_ASSIGN(files.keys, InField("secretFile", ReadSigningKeys(webhook.secret_file())));
  }
  if (webhook.has_ca_file()) {
    BERTH_ASSIGN(files.authorities, InField("caFile", ReadAuthorities(webhook.ca_file())));
  }
  return files;
}

std::string Signature(const std::string& key, const std::string& content) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data(),
       &length);
  return "v1," + net::EncodeBase64({reinterpret_cast<const char*>(digest.data()), length});
}

// As code, inside a JSON string. There, no chat takes a user's text for a mention or a link.
std::string ChatCode(std::string_view text) {
  std::string code = "`";
  for (const char each : Printable(text)) {
    switch (each) {
      case '&': code += "&amp;"; break;
      case '<': code += "&lt;"; break;
      case '>': code += "&gt;"; break;
      case '`': code += '\''; break;
      case '"': code += "\\\""; break;
      case '\\': code += "\\\\"; break;
      default: code += each;
    }
  }
  return code + "`";
}

std::string ChatBody(const v1::Job& job) {
  std::string text = fmt::format(
      "{} {} {} of {} in queue {} {}", job.has_array() ? "Array" : "Job", job.id(),
      ChatCode(job.name()), ChatCode(job.owner()), ChatCode(job.queue()),
      job.state() == v1::Job::cancelled ? "was cancelled" : v1::Job::State_Name(job.state()));
  if (job.has_start_time()) {
    text += " after " + FormatDuration(schema::FromTimestamp(job.end_time()) -
                                       schema::FromTimestamp(job.start_time()));
  }
  if (job.has_array()) {
    text += fmt::format(": {} succeeded, {} failed, {} cancelled", job.array().succeeded().count(),
                        job.array().failed().count(), job.array().cancelled().count());
  } else if (job.state() == v1::Job::failed) {
    text += fmt::format(": {}, exit code {}", ChatCode(job.reason()), job.exit_code());
  }
  return fmt::format(R"({{"text":"{}."}})", text);
}

std::string JsonBody(const v1::Job& job) {
  return fmt::format(R"({{"type":"job.ended","timestamp":"{}","data":{}}})",
                     google::protobuf::util::TimeUtil::ToString(job.end_time()),
                     schema::ToJson(job));
}

}  // namespace

Result<net::HttpRequest> WriteLetter(const v1::WebhookConfig& webhook,
                                     const internal::Notice& notice, Time now) {
  BERTH_ASSIGN(WebhookFiles files, ReadWebhookFiles(webhook));
  const int64_t seconds = schema::ToTimestamp(now).seconds();
  net::HttpRequest request{
      .method = "POST",
      .url = webhook.has_url_prefix() ? notice.url() : files.url,
      .headers = {"Content-Type: application/json", fmt::format("User-Agent: berth/{}", kVersion),
                  "Webhook-Id: " + notice.id(), fmt::format("Webhook-Timestamp: {}", seconds)},
      .body = webhook.format() == "slack" ? ChatBody(notice.job()) : JsonBody(notice.job()),
      .route = std::make_shared<net::HttpRoute>(net::HttpRoute{std::move(files.authorities)}),
      .timeout = ParseDuration(webhook.timeout()).value_or(kUsualTryTimeout),
      // Only the status counts.
      .on_data = [](std::string_view /*ignored*/) {},
      .most_body_bytes = kLargestAnswer};
  std::vector<std::string> signatures;
  signatures.reserve(files.keys.size());
  for (const std::string& key : files.keys) {
    signatures.push_back(
        Signature(key, fmt::format("{}.{}.{}", notice.id(), seconds, request.body)));
  }
  if (!signatures.empty()) request.headers.push_back("Webhook-Signature: " + Join(signatures, " "));
  return request;
}

Result<> CheckWebhookFiles(const v1::Config& config) {
  for (int i = 0; i < config.webhooks_size(); ++i) {
    BERTH_TRY(InField(fmt::format("webhooks[{}]", i), ReadWebhookFiles(config.webhooks(i))));
  }
  return {};
}

}  // namespace berth::monitor
