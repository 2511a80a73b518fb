#include "schema/value.h"

#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace berth::schema {
namespace {

std::string Folded(std::string_view name) {
  std::string folded = ToLower(name);
  std::erase_if(folded, [](char c) { return c == '_' || c == '-'; });
  return folded;
}

// Each of these takes one step off the front of `path`.
const Value* TakeIndex(const Value& list, std::string_view& path) {
  const size_t close = path.find(']');
  if (!path.starts_with('[') || close == std::string_view::npos) return nullptr;
  const auto index = ParseNumber<size_t>(path.substr(1, close - 1));
  path.remove_prefix(close + 1);
  return index && *index < list.items.size() ? &list.items[*index] : nullptr;
}

// Of keys that repeat, the last is the one at fault.
const Value* TakeKey(const Value& map, std::string_view& path) {
  if (path.starts_with('.')) path.remove_prefix(1);
  const std::string_view name = path.substr(0, path.find_first_of(".["));
  const Value* whole = nullptr;  // a key of a map field may itself have dots
  const Value* step = nullptr;
  for (const Value& item : map.items) {
    if (item.key == path) whole = &item;
    if (SameName(item.key, name)) step = &item;
  }
  path.remove_prefix(whole != nullptr ? path.size() : name.size());
  return whole != nullptr ? whole : step;
}

}  // namespace

std::unexpected<Error> TooManyValues() {
  return Invalid("a request holds at most {} values: send it in parts", kMostRequestValues);
}

std::string NestedTooDeeply() {
  return fmt::format("this is nested too deeply: the limit is {} levels", kDeepestNesting);
}

bool SameName(std::string_view a, std::string_view b) { return Folded(a) == Folded(b); }

int LineOf(const Value& root, std::string_view path) {
  const Value* value = &root;
  while (!path.empty()) {
    const Value* inner =
        value->kind == Value::Kind::kList ? TakeIndex(*value, path) : TakeKey(*value, path);
    if (inner == nullptr) break;
    value = inner;
  }
  return value->line;
}

std::string WithoutExponent(std::string number) {
  if (number.find_first_of("eE") == std::string::npos) return number;
  const auto value = ParseNumber<double>(number);
  if (!value || !std::isfinite(*value)) return number;
  std::array<char, 24> plain{};
  const auto [end, error] =
      std::to_chars(plain.data(), plain.data() + plain.size(), *value, std::chars_format::fixed);
  return error == std::errc() ? std::string(plain.data(), end) : number;
}

}  // namespace berth::schema
