#include "registry/protocol.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/parse.hpp>

#include "base/digest.h"
#include "base/text.h"

namespace berth::registry {
namespace {

namespace json = boost::json;

constexpr std::string_view kSha256 = "sha256:";
constexpr size_t kSha256Digits = 64;

// Each of these takes what it returns off the front of `text`.
std::string_view TakeUntil(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string TakeValue(std::string_view& text) {
  if (!text.starts_with('"')) return std::string(Trim(TakeUntil(text, ",")));
  std::string value;
  for (text.remove_prefix(1); !text.empty() && text.front() != '"'; text.remove_prefix(1)) {
    if (text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    value += text.front();
  }
  TakeUntil(text, ",");
  return value;
}

std::string TextAt(std::string_view body, std::string_view pointer) {
  json::error_code error;
  const json::value root = json::parse(body, error);
  const json::value* value = root.find_pointer(pointer, error);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

bool IsVisible(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Challenge ParseChallenge(std::string_view header) {
  header = Trim(header);
  Challenge challenge{.scheme = ToLower(TakeUntil(header, " "))};
  while (!header.empty()) {
    std::string name = ToLower(Trim(TakeUntil(header, "=")));
    header = Trim(header);
    challenge.parameters.emplace(std::move(name), TakeValue(header));
  }
  return challenge;
}

std::optional<Origin> OriginOf(std::string_view url) {
  Origin origin{.is_plain_http = url.starts_with("http://")};
  if (!IsVisible(url) || !(origin.is_plain_http || url.starts_with("https://")))
    return std::nullopt;
  url.remove_prefix(url.find("://") + 3);
  origin.host = ToLower(TakeUntil(url, "/?"));
  if (origin.host.empty() ||
      origin.host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-:[]") !=
          std::string::npos) {
    return std::nullopt;
  }
  if (origin.host.ends_with(origin.is_plain_http ? ":80" : ":443")) {
    origin.host.erase(origin.host.rfind(':'));
  }
  return origin;
}

std::string TokenIn(std::string_view body) {
  std::string token = TextAt(body, "/token");
  if (token.empty()) token = TextAt(body, "/access_token");
  return IsVisible(token) ? token : "";
}

std::string ErrorCodeIn(std::string_view body) { return TextAt(body, "/errors/0/code"); }

bool IsSha256Digest(std::string_view text) {
  return text.starts_with(kSha256) && text.size() == kSha256.size() + kSha256Digits &&
         text.find_first_not_of("0123456789abcdef", kSha256.size()) == std::string_view::npos;
}

std::string DigestOf(std::string_view manifest) {
  return std::string(kSha256) + Sha256Hex(manifest);
}

}  // namespace berth::registry
