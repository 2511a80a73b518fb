#include "schema/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include "base/encoding.h"
#include "base/text.h"

namespace berth::schema {
namespace {

// A few lines of aliases can stand for gigabytes.
constexpr size_t kMostAliasedBytes = size_t{64} << 20U;

size_t Weight(const Value& value) {
  size_t bytes = sizeof(value) + value.key.size() + value.text.size();
  for (const Value& item : value.items) bytes += Weight(item);
  return bytes;
}

size_t Depth(const Value& value) {
  size_t depth = 0;
  for (const Value& item : value.items) depth = std::max(depth, Depth(item) + 1);
  return depth;
}

// Builds Values from the parser's events. Like the parser, it fails by throwing ParserException.
class YamlBuilder final : public YAML::EventHandler {
 public:
  explicit YamlBuilder(std::string_view source) : source_(source) {}

  std::vector<Value> TakeDocuments() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On some stray characters yaml-cpp reports empty documents for ever.
    if (mark.pos == document_position_) Refuse(mark, "this character cannot stand here");
    document_position_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const std::string word = ToLower(source_.substr(std::min<size_t>(mark.pos, source_.size()), 4));
    Add({.kind = word == "null" ? Value::Kind::kNull : Value::Kind::kBlank, .line = mark.line + 1},
        mark, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    CheckTag(mark, tag);
    const bool quoted = tag != "?";
    bool json_number = false;
    if (!open_.empty() && open_.back().value.kind == Value::Kind::kMap) {
      Collection& map = open_.back();
      if (!map.key) map.key_is_quoted = quoted;
      json_number = map.in_braces && map.key_is_quoted && !quoted;
    }
    Add({.kind = Value::Kind::kScalar,
         .line = mark.line + 1,
         .text = json_number ? WithoutExponent(text) : text,
         .quoted = tag == "!" || tag.ends_with(":str")},
        mark, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) Refuse(mark, "an alias cannot stand inside its own anchor");
    aliased_bytes_ += Weight(found->second);
    if (aliased_bytes_ > kMostAliasedBytes) {
      Refuse(mark, "the aliases expand to over 64Mi, which is the limit: split the file");
    }
    CheckDepth(mark, Depth(found->second));
    Add(found->second, mark, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Value::Kind::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    Open(Value::Kind::kMap, mark, tag, anchor);
    open_.back().in_braces = style == YAML::EmitterStyle::Flow;
  }
  void OnMapEnd() override {
    Merge(open_.back());
    Close();
  }

 private:
  struct Collection {
    Value value;
    YAML::Mark mark;
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool in_braces = false;
    // The key whose value comes next.
    std::optional<Value> key;
    bool key_is_quoted = false;
    // What its merge keys name.
    std::vector<Value> bases;
  };

  [[noreturn]] static void Refuse(const YAML::Mark& mark, const std::string& message) {
    throw YAML::ParserException(mark, message);
  }

  static void CheckTag(const YAML::Mark& mark, const std::string& tag) {
    const bool standard = tag.starts_with("tag:yaml.org,2002:") && !tag.ends_with(":binary");
    if (tag.size() > 1 && !standard) {
      Refuse(mark, fmt::format("YAML reads {} as a tag: put the value in quotes", Printable(tag)));
    }
  }

  void CheckDepth(const YAML::Mark& mark, size_t added) const {
    if (open_.size() + added > kDeepestNesting) Refuse(mark, NestedTooDeeply());
  }

  static void Merge(Collection& map) {
    if (map.bases.empty()) return;
    std::set<std::string> keys;
    for (const Value& item : map.value.items) keys.insert(item.key);
    for (Value& base : map.bases) {
      if (base.kind != Value::Kind::kMap) Refuse(map.mark, "<< takes a map, or a list of maps");
      for (Value& item : base.items) {
        if (keys.insert(item.key).second) map.value.items.push_back(std::move(item));
      }
    }
  }

  void Open(Value::Kind kind, const YAML::Mark& mark, const std::string& tag,
            YAML::anchor_t anchor) {
    CheckTag(mark, tag);
    CheckDepth(mark, 1);
    open_.push_back(
        {.value = {.kind = kind, .line = mark.line + 1}, .mark = mark, .anchor = anchor});
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    Add(std::move(closed.value), closed.mark, closed.anchor);
  }

  void Add(Value value, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    if (open_.empty()) {
      if (value.kind != Value::Kind::kBlank) documents_.push_back(std::move(value));
    } else if (open_.back().value.kind == Value::Kind::kList) {
      open_.back().value.items.push_back(std::move(value));
    } else if (open_.back().key) {
      AddMember(open_.back(), std::move(value));
    } else if (value.kind == Value::Kind::kScalar) {
      open_.back().key = std::move(value);
    } else {
      Refuse(mark, "a key must be text: put it, or a value that starts with {, in quotes");
    }
  }

  static void AddMember(Collection& map, Value value) {
    value.key = std::move(map.key->text);
    value.line = map.key->line;
    map.key.reset();
    if (value.key != "<<" || map.key_is_quoted) {
      map.value.items.push_back(std::move(value));
    } else if (value.kind == Value::Kind::kList) {
      std::ranges::move(value.items, std::back_inserter(map.bases));
    } else {
      map.bases.push_back(std::move(value));
    }
  }

  std::string_view source_;
  std::vector<Value> documents_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  size_t aliased_bytes_ = 0;
  int document_position_ = -1;
};

// The UTF-16 unit of the \uXXXX that starts `text`, or 0.
char32_t EscapedUnit(std::string_view text) {
  uint32_t unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u"))
    std::from_chars(&text[2], &text[2] + 4, unit, 16);
  return unit;
}

// JSON writes a character above U+FFFF as two escapes, which YAML does not allow.
std::string JoinEscapedSurrogates(std::string_view json) {
  std::string joined;
  while (!json.empty()) {
    const char32_t high = EscapedUnit(json);
    const char32_t pair = high == 0 ? 0 : JoinSurrogates(high, EscapedUnit(json.substr(6)));
    const size_t length = pair != 0 ? 12 : json.starts_with("\\\\") ? 2 : 1;
    if (pair != 0) {
      AppendUtf8(pair, joined);
    } else {
      joined += json.substr(0, length);
    }
    json.remove_prefix(length);
  }
  return joined;
}

// The text with every line ended by \n alone, whatever ended it before.
Result<std::string> CleanLines(std::string_view name, std::string text) {
  if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
  if (text.ends_with('\n')) text.pop_back();
  std::string clean;
  int number = 0;
  for (std::string_view line : Split(text, '\n')) {
    ++number;
    while (line.ends_with('\r')) line.remove_suffix(1);
    if (!IsUtf8(line) || line.find_first_of(std::string_view("\0\4", 2)) != std::string::npos) {
      return Invalid("{}:{}: this is not UTF-8 text: save the file as UTF-8", name, number);
    }
    clean.append(line).push_back('\n');
  }
  return clean;
}

// What pasting from a page or a chat leaves behind. The parser may stumble only a line later.
std::optional<std::string> PastingFault(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  line = Trim(line);
  if (line.starts_with("```")) return "this is a Markdown fence: remove it";
  if (line.starts_with("//")) return "a comment starts with #, not //";
  if (line.starts_with(kNoBreakSpace) || line.contains(fmt::format(":{}", kNoBreakSpace))) {
    return "this line has a no-break space: type a plain one in its place";
  }
  return std::nullopt;
}

std::string Explain(const std::string& problem, std::string_view line) {
  if (line.substr(0, line.find_first_not_of(" \t")).contains('\t') && !problem.contains("flow")) {
    return "this line is indented with a tab: YAML needs spaces";
  }
  if (problem == YAML::ErrorMsg::MAP_VALUE) {
    return "a colon cannot stand here: check the indentation, and quote a value that has \": \"";
  }
  if (problem == YAML::ErrorMsg::END_OF_MAP || problem == YAML::ErrorMsg::END_OF_SEQ) {
    return "this does not fit with the lines above: check its indentation and quotes";
  }
  if (problem == YAML::ErrorMsg::END_OF_MAP_FLOW) return "a comma or a } is missing";
  if (problem == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "a comma or a ] is missing";
  if (problem == YAML::ErrorMsg::EOF_IN_SCALAR) return "a quote is never closed";
  if (problem == YAML::ErrorMsg::UNKNOWN_TOKEN) return "a value that starts like this needs quotes";
  return Printable(problem);
}

}  // namespace

Result<std::vector<Value>> ParseYaml(std::string_view name, std::string bytes) {
  auto decoded = DecodeText(std::move(bytes));
  if (!decoded) return Invalid("{}: {}", name, decoded.error().message);
  BERTH_ASSIGN(std::string text, CleanLines(name, *std::move(decoded)));
  if (Trim(text).starts_with('{') || Trim(text).starts_with('['))
    text = JoinEscapedSurrogates(text);

  // yaml-cpp overlooks an unclosed quote if the input ends with a line break.
  std::istringstream stream(text + "#");
  YamlBuilder builder(text);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const std::vector<std::string_view> lines = Split(text, '\n');
    const int line = std::clamp(error.mark.line, 0, static_cast<int>(lines.size()) - 2);
    for (int near = std::max(line - 2, 0); near <= line; ++near) {
      if (const auto fault = PastingFault(lines[near])) {
        return Invalid("{}:{}: {}", name, near + 1, *fault);
      }
    }
    return Invalid("{}:{}: {}", name, line + 1, Explain(error.msg, lines[line]));
  }
  return builder.TakeDocuments();
}

}  // namespace berth::schema
