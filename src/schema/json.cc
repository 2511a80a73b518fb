#include "schema/json.h"

#include <google/protobuf/util/json_util.h>

#include "base/check.h"
#include "base/controls.h"
#include "berth/v1/options.pb.h"
#include "schema/fill.h"
#include "schema/hints.h"
#include "schema/json_writer.h"

namespace berth::schema {
namespace {

Value Holding(Value::Kind kind, Value item) {
  Value holder{.kind = kind};
  holder.items.push_back(std::move(item));
  return holder;
}

// What a file would have said to give the field at `path` in `type` this text.
Value AsMember(std::string_view path, std::string_view text,
               const google::protobuf::Descriptor& type) {
  const size_t dot = path.find('.');
  const auto* field = FindField(type, std::string(path.substr(0, dot)));
  Value value{.kind = Value::Kind::kScalar, .text = std::string(text)};
  if (field != nullptr && dot != std::string_view::npos && field->message_type() != nullptr) {
    value.key = path.substr(dot + 1);
    if (!field->is_map()) value = AsMember(path.substr(dot + 1), text, *field->message_type());
    value = Holding(Value::Kind::kMap, std::move(value));
    path = path.substr(0, dot);
  } else if (field != nullptr && field->is_repeated() &&
             field->options().GetExtension(v1::shorthand) == v1::SHORTHAND_NONE) {
    value = Holding(Value::Kind::kList, std::move(value));
  }
  value.key = path;
  return value;
}

}  // namespace

std::string ToJson(const google::protobuf::Message& message, bool indented) {
  if (!indented) return EscapeControlsInJson(WriteJson(message));
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.always_print_primitive_fields = true;
  std::string json;
  BERTH_CHECK(google::protobuf::util::MessageToJsonString(message, &json, options).ok());
  return EscapeControlsInJson(std::move(json));
}

Result<> FillField(std::string_view name, std::string_view text,
                   google::protobuf::Message& message) {
  return FillMessage(Holding(Value::Kind::kMap, AsMember(name, text, *message.GetDescriptor())),
                     message);
}

}  // namespace berth::schema
