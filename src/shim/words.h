#pragma once

// Text, in little code: the shim has no room for fmt or for streams.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth::shim {

using Words = std::vector<std::string>;

std::string Cat(std::initializer_list<std::string_view> parts);
// With zeros in front, up to `width`.
std::string Decimal(uint64_t number, size_t width = 0);
// The whole of `text`, if that is digits.
std::optional<uint32_t> ParseCount(std::string_view text);
// Those between any of `separators`, without the empty ones.
Words Pieces(std::string_view text, std::string_view separators);
std::string Joined(std::span<const std::string> words, std::string_view separator);
std::string Replaced(std::string text, std::string_view old, std::string_view with);

// An environment, each entry of which is NAME=value.
class Variables {
 public:
  Variables() = default;
  explicit Variables(Words entries) : entries_(std::move(entries)) {}
  static Variables OfThisProcess();

  // Good until the next change.
  std::optional<std::string_view> Find(std::string_view name) const;
  void Set(std::string_view name, std::string_view value);
  void Set(std::string_view name, uint64_t number);
  void SetUnlessGiven(std::string_view name, std::string_view value);
  // Takes NAME=value, or a bare NAME to remove that.
  void Apply(std::string_view change);
  // What Apply must be given to make `base` equal to this.
  Words ChangesFrom(const Variables& base) const;

  const Words& entries() const { return entries_; }
  static void Fields(auto& coder, auto& self) { coder(self.entries_); }

 private:
  Words entries_;
};

}  // namespace berth::shim
