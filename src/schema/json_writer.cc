#include "schema/json_writer.h"

#include <fmt/format.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/time_util.h>
#include <google/protobuf/wrappers.pb.h>

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace berth::schema {

namespace protobuf = google::protobuf;
namespace {

// Whatever needs escapes, an encoding or a special form is left to the library.
class JsonWriter {
 public:
  void WriteMessage(const protobuf::Message& message) {
    const protobuf::Descriptor& type = *message.GetDescriptor();
    if (&type == protobuf::Timestamp::descriptor()) {
      return Quote(
          protobuf::util::TimeUtil::ToString(dynamic_cast<const protobuf::Timestamp&>(message)));
    }
    if (type.well_known_type() != protobuf::Descriptor::WELLKNOWNTYPE_UNSPECIFIED)
      return Delegate(message);
    json += '{';
    for (int i = 0; i < type.field_count(); ++i) WriteField(message, type.field(i));
    Close('}');
  }

  std::string json;

 private:
  static constexpr int kSingle = -1;

  void WriteField(const protobuf::Message& message, const protobuf::FieldDescriptor* field) {
    const protobuf::Reflection& reflection = *message.GetReflection();
    if (field->has_presence() && !reflection.HasField(message, field)) return;
    Quote(field->json_name());
    json += ':';
    if (field->is_repeated()) {
      json += field->is_map() ? '{' : '[';
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        field->is_map() ? WriteEntry(reflection.GetRepeatedMessage(message, field, i))
                        : WriteValue(message, field, i);
        json += ',';
      }
      Close(field->is_map() ? '}' : ']');
    } else {
      WriteValue(message, field, kSingle);
    }
    json += ',';
  }

  void WriteEntry(const protobuf::Message& entry) {
    const size_t key = json.size();
    WriteValue(entry, entry.GetDescriptor()->map_key(), kSingle);
    if (json[key] != '"') json.insert(key, 1, '"').push_back('"');
    json += ':';
    WriteValue(entry, entry.GetDescriptor()->map_value(), kSingle);
  }

  void WriteValue(const protobuf::Message& message, const protobuf::FieldDescriptor* field,
                  int index) {
    using Field = protobuf::FieldDescriptor;
    const protobuf::Reflection& reflection = *message.GetReflection();
#define BERTH_FIELD(Type)                                  \
  (index == kSingle ? reflection.Get##Type(message, field) \
                    : reflection.GetRepeated##Type(message, field, index))
    switch (field->cpp_type()) {
      case Field::CPPTYPE_BOOL: return Plain(BERTH_FIELD(Bool));
      case Field::CPPTYPE_INT32: return Plain(BERTH_FIELD(Int32));
      case Field::CPPTYPE_UINT32: return Plain(BERTH_FIELD(UInt32));
      case Field::CPPTYPE_INT64: return Quote(fmt::to_string(BERTH_FIELD(Int64)));
      case Field::CPPTYPE_UINT64: return Quote(fmt::to_string(BERTH_FIELD(UInt64)));
      case Field::CPPTYPE_FLOAT: return Wrap<protobuf::FloatValue>(BERTH_FIELD(Float));
      case Field::CPPTYPE_DOUBLE: return WriteDouble(BERTH_FIELD(Double));
      case Field::CPPTYPE_ENUM: return WriteEnum(*field->enum_type(), BERTH_FIELD(EnumValue));
      case Field::CPPTYPE_STRING: return WriteString(*field, BERTH_FIELD(String));
      case Field::CPPTYPE_MESSAGE: return WriteMessage(BERTH_FIELD(Message));
    }
#undef BERTH_FIELD
  }

  void WriteDouble(double number) {
    std::isfinite(number) ? Plain(number) : Wrap<protobuf::DoubleValue>(number);
  }

  void WriteEnum(const protobuf::EnumDescriptor& type, int number) {
    const protobuf::EnumValueDescriptor* value = type.FindValueByNumber(number);
    value != nullptr ? Quote(value->name()) : Plain(number);
  }

  void WriteString(const protobuf::FieldDescriptor& field, const std::string& text) {
    if (field.type() == protobuf::FieldDescriptor::TYPE_BYTES)
      return Wrap<protobuf::BytesValue>(text);
    const bool is_plain = std::ranges::all_of(text, [](char letter) {
      return letter >= ' ' && letter <= '~' && !std::string_view("\"\\<>").contains(letter);
    });
    is_plain ? Quote(text) : Wrap<protobuf::StringValue>(text);
  }

  template <typename Wrapper, typename Content>
  void Wrap(const Content& content) {
    Wrapper wrapper;
    wrapper.set_value(content);
    Delegate(wrapper);
  }

  void Delegate(const protobuf::Message& message) {
    std::string part;
    BERTH_CHECK(protobuf::util::MessageToJsonString(message, &part).ok());
    json += part;
  }

  template <typename Number>
  void Plain(Number number) {
    json += fmt::to_string(number);
  }

  void Quote(std::string_view text) { json.append(1, '"').append(text).append(1, '"'); }

  // In place of the comma after the last item.
  void Close(char bracket) {
    if (json.back() == ',') json.pop_back();
    json += bracket;
  }
};

}  // namespace

std::string WriteJson(const protobuf::Message& message) {
  JsonWriter writer;
  writer.WriteMessage(message);
  return std::move(writer.json);
}

}  // namespace berth::schema
