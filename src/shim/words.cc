#include "shim/words.h"

#include <unistd.h>

#include <algorithm>

namespace berth::shim {
namespace {

std::string_view NameIn(std::string_view entry) { return entry.substr(0, entry.find('=')); }

}  // namespace

std::string Cat(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text += part;
  return text;
}

std::string Decimal(uint64_t number, size_t width) {
  std::string digits = std::to_string(number);
  if (digits.size() < width) digits.insert(0, width - digits.size(), '0');
  return digits;
}

std::optional<uint32_t> ParseCount(std::string_view text) {
  if (text.empty()) return std::nullopt;
  uint64_t number = 0;
  for (const char digit : text) {
    number = number * 10 + static_cast<unsigned char>(digit - '0');
    if (digit < '0' || digit > '9' || number > UINT32_MAX) return std::nullopt;
  }
  return number;
}

Words Pieces(std::string_view text, std::string_view separators) {
  Words pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string Joined(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

std::string Replaced(std::string text, std::string_view old, std::string_view with) {
  if (old.empty()) return text;
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size()) {
    text.replace(at, old.size(), with);
  }
  return text;
}

Variables Variables::OfThisProcess() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).contains('=')) variables.entries_.emplace_back(*entry);
  }
  return variables;
}

std::optional<std::string_view> Variables::Find(std::string_view name) const {
  for (const std::string_view entry : entries_) {
    if (entry.size() > name.size() && NameIn(entry) == name) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

void Variables::Set(std::string_view name, std::string_view value) {
  Apply(Cat({name, "=", value}));
}

void Variables::Set(std::string_view name, uint64_t number) { Set(name, Decimal(number)); }

void Variables::SetUnlessGiven(std::string_view name, std::string_view value) {
  if (!Find(name)) Set(name, value);
}

void Variables::Apply(std::string_view change) {
  std::erase_if(entries_, [&](const std::string& each) { return NameIn(each) == NameIn(change); });
  if (change.contains('=')) entries_.emplace_back(change);
}

Words Variables::ChangesFrom(const Variables& base) const {
  Words changes;
  for (const std::string& entry : base.entries_) {
    if (!Find(NameIn(entry))) changes.emplace_back(NameIn(entry));
  }
  for (const std::string& entry : entries_) {
    if (base.Find(NameIn(entry)) != Find(NameIn(entry))) changes.push_back(entry);
  }
  return changes;
}

}  // namespace berth::shim
