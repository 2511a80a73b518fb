#include "schema/image_name.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace berth::schema {
namespace {

constexpr std::string_view kDockerHub = "docker.io";
constexpr size_t kLongestName = 255;
constexpr size_t kLongestTag = 128;

bool IsLowerOrDigit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
bool Consists(std::string_view text, std::string_view of) {
  return !text.empty() && text.find_first_not_of(of) == std::string_view::npos;
}

// Runs of lower-case letters and digits, joined by ".", "_", "__" or any number of dashes.
bool IsPathPart(std::string_view part) {
  if (part.empty() || !IsLowerOrDigit(part.front()) || !IsLowerOrDigit(part.back())) return false;
  for (auto at = part.begin(); at != part.end();) {
    const auto first = std::find_if_not(at, part.end(), IsLowerOrDigit);
    at = std::find_if(first, part.end(), IsLowerOrDigit);
    const std::string_view joint(first, at);
    if (!joint.empty() && joint != "." && joint != "_" && joint != "__" && !Consists(joint, "-")) {
      return false;
    }
  }
  return true;
}

bool IsHost(std::string_view host) {
  if (const size_t colon = host.rfind(':'); colon != std::string_view::npos && host.back() != ']') {
    if (!ParseNumber<uint16_t>(host.substr(colon + 1))) return false;
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    return Consists(host.substr(1, host.size() - 2), "0123456789abcdefABCDEF:");
  }
  return std::ranges::all_of(Split(host, '.'), [](std::string_view label) {
    return !label.empty() && IsAlphanumeric(label.front()) && IsAlphanumeric(label.back()) &&
           std::ranges::all_of(label, [](char c) { return IsAlphanumeric(c) || c == '-'; });
  });
}

bool IsTag(std::string_view tag) {
  return !tag.empty() && tag.size() <= kLongestTag && tag[0] != '.' && tag[0] != '-' &&
         std::ranges::all_of(
             tag, [](char c) { return IsAlphanumeric(c) || c == '_' || c == '.' || c == '-'; });
}

bool IsDigest(std::string_view digest) {
  const std::string_view hex = digest.substr(digest.find(':') + 1);
  return Consists(hex, "0123456789abcdef") &&
         ((digest.starts_with("sha256:") && hex.size() == 64) ||
          (digest.starts_with("sha512:") && hex.size() == 128));
}

}  // namespace

Result<ImageName> ParseImageName(std::string_view text) {
  const auto refuse = [text](std::string_view remedy) {
    return Invalid("\"{}\" is not an image: {}", Printable(text), remedy);
  };
  if (text.contains("://")) return refuse("leave out the scheme, up to ://");
  ImageName name{.registry = std::string(kDockerHub)};
  std::string_view rest = text;
  if (const size_t at = rest.find('@'); at != std::string_view::npos) {
    name.digest = rest.substr(at + 1);
    if (!IsDigest(name.digest)) return refuse("after @ come sha256: and 64 hex digits");
    rest = rest.substr(0, at);
  }
  if (const size_t colon = rest.find(':', rest.rfind('/') + 1); colon != std::string_view::npos) {
    name.tag = rest.substr(colon + 1);
    if (!IsTag(name.tag)) return refuse("a tag is up to 128 letters, digits, _, . and -");
    rest = rest.substr(0, colon);
  }
  if (rest.size() > kLongestName) return refuse("a name has at most 255 characters");

  const std::string_view first = rest.substr(0, rest.find('/'));
  if (first.size() < rest.size() &&
      (first == "localhost" || first.find_first_of(".:") != std::string_view::npos)) {
    if (!IsHost(first)) return refuse("its registry should be like registry.example.com:5000");
    if (first != "index.docker.io") name.registry = ToLower(first);
    rest.remove_prefix(first.size() + 1);
  }
  if (!std::ranges::all_of(Split(rest, '/'), IsPathPart)) {
    return refuse(ToLower(rest) != rest ? "its name must be in lower case"
                                        : "write one like team/train:3");
  }
  name.repository = name.registry == kDockerHub && !rest.contains('/') ? "library/" : "";
  name.repository += rest;
  return name;
}

}  // namespace berth::schema
