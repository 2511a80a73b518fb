#include "kube/json.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>
#include <boost/json/value.hpp>
#include <chrono>
#include <cstring>

#include "base/text.h"

namespace berth::kube {
namespace {

namespace json = boost::json;
namespace chrono = std::chrono;

// The fields that track who manages an object nest far deeper than Boost's default allows.
constexpr size_t kMaxDepth = 256;

json::parse_options ParseOptions() {
  json::parse_options options;
  options.max_depth = kMaxDepth;
  options.allow_invalid_utf8 = true;
  return options;
}

// Just past the bracket that closes the array which `at` is directly inside, else the text's end.
size_t EndOfArray(std::string_view text, size_t at) {
  for (int depth = 1; at < text.size() && depth > 0; ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) {
        if (text[at] == '\\') ++at;
      }
    } else if (text[at] == '[') {
      ++depth;
    } else if (text[at] == ']') {
      --depth;
    }
  }
  return std::min(at, text.size());
}

// `text` with null for each array and object that is nested too deeply to be parsed.
std::string WithoutDeepParts(std::string_view text) {
  std::string kept;
  size_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t start = at;
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) {
        if (text[at] == '\\') ++at;
      }
    } else if (text[at] == '[' || text[at] == '{') {
      if (depth++ == kMaxDepth) kept += "null";
    }
    if (depth <= kMaxDepth) kept += text.substr(start, at + 1 - start);
    if (depth > 0 && (text[start] == ']' || text[start] == '}')) --depth;
  }
  return kept;
}

// "Z", "+02:00" or "-07:00".
std::optional<chrono::minutes> ParseZone(std::string_view text) {
  if (text == "Z") return chrono::minutes(0);
  if (text.size() != 6 || (text[0] != '+' && text[0] != '-')) return std::nullopt;
  const auto hours = ParseNumber<int>(text.substr(1, 2));
  const auto minutes = ParseNumber<int>(text.substr(4, 2));
  if (!hours || !minutes) return std::nullopt;
  return chrono::minutes((text[0] == '-' ? -1 : 1) * (*hours * 60 + *minutes));
}

size_t HashValue(const json::value& value) {
  const std::hash<std::string_view> hash_text;
  size_t hash = static_cast<size_t>(value.kind()) + 1;
  if (const json::object* object = value.if_object()) {
    for (const auto& field : *object) {
      hash = MixHashes(MixHashes(hash, hash_text(field.key())), HashValue(field.value()));
    }
  } else if (const json::array* array = value.if_array()) {
    for (const json::value& item : *array) hash = MixHashes(hash, HashValue(item));
  } else if (const json::string* text = value.if_string()) {
    hash = MixHashes(hash, hash_text(*text));
  } else if (!value.is_null()) {
    hash = MixHashes(hash, hash_text(json::serialize(value)));
  }
  return hash;
}

}  // namespace

size_t MixHashes(size_t first, size_t second) {
  const size_t product = (first ^ second) * 0x9E3779B97F4A7C15U + first;
  return product ^ (product >> 32U);
}

Json::operator bool() const { return value_ != nullptr && !value_->is_null(); }

Json Json::operator[](std::string_view field) const {
  if (value_ == nullptr || !value_->is_object()) return {};
  return Json(value_->get_object().if_contains(field));
}

std::string_view Json::text() const {
  if (value_ == nullptr || !value_->is_string()) return {};
  return value_->get_string();
}

std::string Json::literal() const {
  return value_ != nullptr && value_->is_number() ? json::serialize(*value_) : string();
}

void Json::AppendTo(std::string& out) const { out += json::serialize(*value_); }

std::string Json::Serialise() const { return *this ? json::serialize(*value_) : ""; }

size_t Json::Hash() const { return value_ == nullptr ? 0 : HashValue(*value_); }

int64_t Json::integer() const {
  return value_ != nullptr && value_->is_int64() ? value_->get_int64() : 0;
}

bool Json::is_true() const { return value_ != nullptr && value_->is_bool() && value_->get_bool(); }

std::optional<Time> Json::time() const {
  const auto nanoseconds = ParseTimestamp(text());
  if (!nanoseconds || *nanoseconds <= 0) return std::nullopt;
  return Time(Duration(*nanoseconds / 1000));
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (value_ == nullptr || !value_->is_array()) return items;
  items.reserve(value_->get_array().size());
  for (const json::value& item : value_->get_array()) items.emplace_back(&item);
  return items;
}

std::vector<std::pair<std::string_view, Json>> Json::fields() const {
  std::vector<std::pair<std::string_view, Json>> fields;
  if (value_ == nullptr || !value_->is_object()) return fields;
  fields.reserve(value_->get_object().size());
  for (const auto& field : value_->get_object()) fields.emplace_back(field.key(), &field.value());
  return fields;
}

Json Json::Find(std::string_view field, std::string_view value) const {
  for (const Json item : items()) {
    if (item[field].text() == value) return item;
  }
  return {};
}

struct JsonDocument::Tree {
  explicit Tree(size_t text_size) : memory(2 * text_size), root(&memory) {}

  json::monotonic_resource memory;
  json::value root;
};

JsonDocument::JsonDocument(std::string_view text, ManagedFields managed_fields)
    : tree_(std::make_unique<Tree>(text.size())) {
  // Inside a string, its quotes would be escaped.
  constexpr std::string_view kSkipped = R"(,"managedFields":[)";
  // It keeps its stack from one document to the next.
  thread_local json::stream_parser parser({}, ParseOptions());
  parser.reset(&tree_->memory);
  boost::system::error_code error;
  const std::string_view whole = text;
  while (managed_fields == ManagedFields::kSkip && !error) {
    const void* found = memmem(text.data(), text.size(), kSkipped.data(), kSkipped.size());
    if (found == nullptr) break;
    const size_t start = static_cast<const char*>(found) - text.data();
    parser.write(text.substr(0, start), error);
    text.remove_prefix(EndOfArray(text, start + kSkipped.size()));
  }
  if (!error) parser.write(text, error);
  if (error == json::error::too_deep) {
    // Anyone who may write a custom resource could otherwise make its whole list unreadable.
    parser.reset(&tree_->memory);
    parser.write(WithoutDeepParts(whole), error);
  }
  if (!error) parser.finish(error);
  if (!error) tree_->root = parser.release();
  parser.reset();
}

JsonDocument::~JsonDocument() = default;

Json JsonDocument::root() const { return Json(&tree_->root); }

std::string Quote(std::string_view text) { return json::serialize(json::string_view(text)); }

std::optional<int64_t> ParseTimestamp(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00";
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (text.size() <= kShape.size()) return std::nullopt;
  for (size_t i = 0; i < kShape.size(); ++i) {
    if (kShape[i] == '0' ? !is_digit(text[i]) : text[i] != kShape[i]) return std::nullopt;
  }
  const auto number = [text](size_t at, size_t size) {
    return *ParseNumber<int>(text.substr(at, size));
  };
  size_t end = kShape.size();
  int64_t fraction = 0;
  if (text[end] == '.') {
    int64_t unit = 100'000'000;
    for (++end; end < text.size() && is_digit(text[end]); ++end, unit /= 10) {
      fraction += unit * (text[end] - '0');
    }
  }
  const auto zone = ParseZone(text.substr(end));
  // Nanoseconds fit 64 bits only between these years.
  const chrono::year year(std::clamp(number(0, 4), 1700, 2250));
  const chrono::year_month_day day = year / number(5, 2) / number(8, 2);
  if (!zone || !day.ok()) return std::nullopt;
  const auto time = chrono::sys_days(day) + chrono::hours(number(11, 2)) +
                    chrono::minutes(number(14, 2)) + chrono::seconds(number(17, 2)) - *zone;
  return chrono::nanoseconds(time.time_since_epoch()).count() + fraction;
}

std::string FormatTimestamp(int64_t nanoseconds) {
  const chrono::sys_seconds time(chrono::floor<chrono::seconds>(chrono::nanoseconds(nanoseconds)));
  const auto midnight = chrono::floor<chrono::days>(time);
  const chrono::year_month_day day(midnight);
  const chrono::hh_mm_ss clock(time - midnight);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

}  // namespace berth::kube
