// Apart from json.cc, so that programs which read no REST bodies do not load Boost.JSON.

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <limits>

#include "base/text.h"
#include "schema/fill.h"
#include "schema/json.h"

namespace berth::schema {
namespace {

// Builds a Value from the parser's events. Unlike Boost's own tree it keeps repeated keys and the
// text of numbers.
// NOLINTBEGIN(readability-identifier-naming): the parser dictates the names
class JsonBuilder {
 public:
  using Code = boost::json::error_code;
  using Text = boost::json::string_view;

  static constexpr size_t max_object_size = std::numeric_limits<size_t>::max();
  static constexpr size_t max_array_size = max_object_size;
  static constexpr size_t max_key_size = max_object_size;
  static constexpr size_t max_string_size = max_object_size;

  explicit JsonBuilder(size_t most_values) : most_values_(most_values) {}

  bool is_overfull() const { return values_ > most_values_; }
  const Value& root() const { return top_.items.front(); }

  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }
  bool on_object_begin(Code&) { return Open(Value::Kind::kMap); }
  bool on_object_end(size_t, Code&) { return Close(); }
  bool on_array_begin(Code&) { return Open(Value::Kind::kList); }
  bool on_array_end(size_t, Code&) { return Close(); }
  bool on_key_part(Text part, size_t, Code&) { return Append(part, next_.key); }
  bool on_key(Text part, size_t, Code&) { return Append(part, next_.key); }
  bool on_string_part(Text part, size_t, Code&) { return Append(part, next_.text); }
  bool on_string(Text part, size_t, Code&) {
    next_.quoted = true;
    return AddScalar(part);
  }
  bool on_number_part(Text part, Code&) { return Append(part, next_.text); }
  bool on_int64(int64_t, Text part, Code&) { return AddScalar(part); }
  bool on_uint64(uint64_t, Text part, Code&) { return AddScalar(part); }
  bool on_bool(bool value, Code&) { return AddScalar(value ? "true" : "false"); }
  bool on_null(Code&) { return Add(Value::Kind::kNull); }
  bool on_double(double, Text part, Code&) {
    Append(part, next_.text);
    next_.text = WithoutExponent(std::move(next_.text));
    return Add(Value::Kind::kScalar);
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  static bool Append(Text part, std::string& text) {
    text.append(part.data(), part.size());
    return true;
  }
  bool Add(Value::Kind kind) {
    // The rest is only counted: the parser reads on to the end.
    if (++values_ > most_values_) {
      next_ = {};
      return true;
    }
    next_.kind = kind;
    open_.back()->items.push_back(std::exchange(next_, {}));
    return true;
  }
  bool AddScalar(Text part) { return Append(part, next_.text) && Add(Value::Kind::kScalar); }
  bool Open(Value::Kind kind) {
    Add(kind);
    if (!is_overfull()) open_.push_back(&open_.back()->items.back());
    return true;
  }
  bool Close() {
    if (!is_overfull()) open_.pop_back();
    return true;
  }

  size_t most_values_;
  size_t values_ = 0;
  Value top_;
  Value next_;
  std::vector<Value*> open_ = {&top_};
};

Result<> FillWithin(size_t most_values, std::string_view json, google::protobuf::Message& message) {
  if (json.starts_with("\xEF\xBB\xBF")) json.remove_prefix(3);
  if (Trim(json).empty()) return Invalid("the JSON is empty: send an object");
  boost::json::parse_options options;
  options.max_depth = kDeepestNesting;
  boost::json::basic_parser<JsonBuilder> parser(options, most_values);
  boost::json::error_code error;
  const size_t used = parser.write_some(false, json.data(), json.size(), error);
  if (parser.handler().is_overfull()) return TooManyValues();
  if (error == boost::json::error::too_deep) return Invalid("{}", NestedTooDeeply());
  if (error || used < json.size()) {
    const std::string_view before = json.substr(0, used);
    return Invalid("this is not valid JSON: {} at line {}, column {}",
                   error ? error.message() : "extra text", std::ranges::count(before, '\n') + 1,
                   used - (before.rfind('\n') + 1) + 1);
  }
  return FillMessage(parser.handler().root(), message);
}

}  // namespace

Result<> FillFromJson(std::string_view json, google::protobuf::Message& message) {
  return FillWithin(std::numeric_limits<size_t>::max(), json, message);
}

Result<> FillFromBodyJson(std::string_view json, google::protobuf::Message& message) {
  return FillWithin(kMostRequestValues, json, message);
}

}  // namespace berth::schema
