#include "shim/slurm/hostlist.h"

#include <algorithm>

namespace berth::shim {
namespace {

constexpr size_t kMostHosts = 100'000;
constexpr size_t kLongestHost = 255;

// Follows each of `stems` with each number of `ranges`. False if that is malformed or too much.
bool AppendNumbers(std::string_view ranges, Words& stems) {
  Words longer;
  for (const std::string& stem : stems) {
    for (const std::string_view range : Pieces(ranges, ",")) {
      const size_t dash = range.find('-');
      const std::string_view low = range.substr(0, dash);
      const auto first = ParseCount(low);
      const auto last = dash == std::string_view::npos ? first : ParseCount(range.substr(dash + 1));
      if (!first || !last || *last < *first || longer.size() + (*last - *first) >= kMostHosts ||
          stem.size() + low.size() > kLongestHost) {
        return false;
      }
      for (uint64_t i = *first; i <= *last; ++i) longer.push_back(stem + Decimal(i, low.size()));
    }
  }
  stems = std::move(longer);
  return !stems.empty();
}

// The names of the first item of `list`, which loses that and its separator. None if it is bad.
Words TakeHosts(std::string_view& list) {
  Words names(1);
  while (!list.empty()) {
    const size_t at = std::min(list.find_first_of("[], \t\n"), list.size());
    if (names[0].size() + at > kLongestHost) return {};
    for (std::string& name : names) name += list.substr(0, at);
    const char mark = at < list.size() ? list[at] : ',';
    list.remove_prefix(std::min(at + 1, list.size()));
    if (mark == ']') return {};
    if (mark != '[') break;
    const size_t end = list.find(']');
    if (end == std::string_view::npos || !AppendNumbers(list.substr(0, end), names)) return {};
    list.remove_prefix(end + 1);
  }
  return names;
}

// What comes before its last number. The whole name if it ends in none.
std::string_view StemOf(std::string_view name) {
  const size_t size = name.find_last_not_of("0123456789") + 1;
  return ParseCount(name.substr(size)) ? name.substr(0, size) : name;
}

std::string FoldNumbers(const Words& numbers) {
  Words ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() &&
           numbers[last + 1] ==
               Decimal(uint64_t{*ParseCount(numbers[last])} + 1, numbers[first].size())) {
      ++last;
    }
    ranges.push_back(first == last ? numbers[first] : Cat({numbers[first], "-", numbers[last]}));
  }
  return Joined(ranges, ",");
}

}  // namespace

Outcome<Words> ExpandHostlist(std::string_view list) {
  Words all;
  for (std::string_view rest = list; !rest.empty();) {
    Words names = TakeHosts(rest);
    if (names.empty() || all.size() + names.size() > kMostHosts) {
      return Failure(Quoted(list) + " is not a list of up to 100,000 nodes, like gpu[1-3,7],big");
    }
    for (std::string& name : names) {
      if (!name.empty()) all.push_back(std::move(name));
    }
  }
  return all;
}

std::string FoldHostlist(std::span<const std::string> names) {
  Words items;
  while (!names.empty()) {
    const std::string_view stem = StemOf(names[0]);
    Words numbers;
    for (const std::string& name : names) {
      if (name == stem || StemOf(name) != stem) break;
      numbers.push_back(name.substr(stem.size()));
    }
    items.push_back(numbers.size() < 2 ? names[0] : Cat({stem, "[", FoldNumbers(numbers), "]"}));
    names = names.subspan(std::max<size_t>(numbers.size(), 1));
  }
  return Joined(items, ",");
}

}  // namespace berth::shim
