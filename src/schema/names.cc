#include "schema/names.h"

#include <algorithm>
#include <cctype>

#include "base/quantity.h"
#include "base/text.h"

namespace berth::schema {
namespace {

// Letters and digits, with any of `inner` between them.
bool IsWord(std::string_view word, std::string_view inner, size_t longest) {
  return !word.empty() && word.size() <= longest && IsAlphanumeric(word.front()) &&
         IsAlphanumeric(word.back()) && std::ranges::all_of(word, [inner](char c) {
           return IsAlphanumeric(c) || inner.contains(c);
         });
}

bool IsName(std::string_view name) { return IsWord(name, "-_.", 63); }

Result<int64_t> ParseResource(std::string_view name, std::string_view amount) {
  const std::string lower = ToLower(name);
  if (lower == kCpu || lower == kMemory || lower == "cpus" || IsGpuResource(lower)) {
    return Invalid("this has a field of its own: write {} beside resources, not under it",
                   IsGpuResource(lower) ? "gpus"
                   : lower == kMemory   ? kMemory
                                        : kCpu);
  }
  if (lower == kPods) return Invalid("Berth counts pods itself, one for each replica");
  BERTH_TRY(CheckLabelKey(name));
  return ParseAmount(name, amount);
}

}  // namespace

std::map<std::string_view, std::string_view> Sorted(const TextMap& map) {
  std::map<std::string_view, std::string_view> sorted;
  for (const auto& [key, value] : map) sorted.emplace(key, value);
  return sorted;
}

Result<> CheckDnsLabel(std::string_view name, size_t longest) {
  if (IsWord(name, "-", longest) && name == ToLower(name)) return {};
  return Invalid(
      "\"{}\" cannot be part of a host name: use 1 to {} lower-case letters and digits, with - "
      "only between them",
      Printable(name), longest);
}

Result<> CheckName(std::string_view name) {
  if (IsName(name)) return {};
  return Invalid(
      "\"{}\" is not allowed: use 1 to 63 letters and digits, with - _ and . only between them",
      Printable(name));
}

Result<> CheckLabelKey(std::string_view key) {
  const size_t slash = key.find('/');
  const std::string_view prefix = key.substr(0, slash);
  const bool prefix_is_valid =
      slash == std::string_view::npos || (IsWord(prefix, "-.", 253) && prefix == ToLower(prefix));
  if (prefix_is_valid && IsName(key.substr(slash + 1))) return {};
  return Invalid("\"{}\" is not a valid key: write one like rack or example.com/rack",
                 Printable(key));
}

Result<> CheckLabels(const TextMap& labels) {
  for (const auto& [key, value] : Sorted(labels)) {
    BERTH_TRY(InField(key, CheckLabelKey(key)));
    if (!value.empty()) BERTH_TRY(InField(key, CheckName(value)));
  }
  return {};
}

bool IsGpuResource(std::string_view name) {
  return name == "gpu" || name == "gpus" || name == "nvidia.com/gpu";
}

Result<std::map<std::string, int64_t>> ParseResources(const TextMap& resources) {
  std::map<std::string, int64_t> amounts;
  for (const auto& [name, text] : Sorted(resources)) {
    BERTH_ASSIGN(amounts[std::string(name)], InField(name, ParseResource(name, text)));
  }
  return amounts;
}

Result<> CheckChoice(std::string_view text, std::initializer_list<std::string> choices) {
  if (std::ranges::count(choices, text) > 0) return {};
  if (const auto nearest = Nearest(text, choices)) {
    return Invalid("\"{}\" is unknown: did you mean {}?", Printable(text), *nearest);
  }
  return Invalid("\"{}\" is unknown: write {}", Printable(text), Enumerate(choices, "or"));
}

Result<> CheckVersion(uint32_t version) {
  if (version == 1) return {};
  return Invalid("this Berth reads version 1, not {}: write 1, or upgrade Berth", version);
}

}  // namespace berth::schema
