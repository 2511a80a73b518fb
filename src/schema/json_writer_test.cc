#include "schema/json_writer.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <boost/json.hpp>
#include <cmath>
#include <random>

#include "berth/v1/api.pb.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {
namespace {

namespace protobuf = google::protobuf;

class RandomFiller {  // NOLINT(*-msc*, bugprone-random-generator-seed)
 public:
  void Fill(protobuf::Message& message, int depth = 0) {
    if (auto* time = dynamic_cast<protobuf::Timestamp*>(&message)) {
      time->set_seconds(Pick({0, 1'700'000'000}));
      return time->set_nanos(Pick({0, 5'000'000, 123'456'000}));
    }
    if (auto* free_form = dynamic_cast<protobuf::Struct*>(&message)) {
      return (*free_form->mutable_fields())["key"].set_number_value(Pick({0.0, 1.5}));
    }
    const protobuf::Descriptor& type = *message.GetDescriptor();
    for (int i = 0; i < type.field_count() && depth < 4; ++i) {
      // Two entries of a map could have the same key.
      int count = type.field(i)->is_map() ? Pick({0, 1}) : Pick({0, 1, 2});
      while (count-- > 0) Add(message, type.field(i), depth);
    }
  }

 private:
  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

  void Add(protobuf::Message& message, const protobuf::FieldDescriptor* field, int depth) {
    using Field = protobuf::FieldDescriptor;
    const protobuf::Reflection& reflection = *message.GetReflection();
#define BERTH_PUT(Type, ...)                                                        \
  field->is_repeated() ? reflection.Add##Type(&message, field, Pick({__VA_ARGS__})) \
                       : reflection.Set##Type(&message, field, Pick({__VA_ARGS__}))
    switch (field->cpp_type()) {
      case Field::CPPTYPE_BOOL: return BERTH_PUT(Bool, false, true);
      case Field::CPPTYPE_INT32: return BERTH_PUT(Int32, 0, -7);
      case Field::CPPTYPE_UINT32: return BERTH_PUT(UInt32, 0U, UINT32_MAX);
      case Field::CPPTYPE_INT64: return BERTH_PUT(Int64, int64_t{0}, INT64_MIN);
      case Field::CPPTYPE_UINT64: return BERTH_PUT(UInt64, uint64_t{0}, UINT64_MAX);
      case Field::CPPTYPE_FLOAT: return BERTH_PUT(Float, 0.0F, 0.1F);
      case Field::CPPTYPE_DOUBLE: return BERTH_PUT(Double, 0.0, 8.0, -0.25, 1e30, HUGE_VAL);
      case Field::CPPTYPE_ENUM: return BERTH_PUT(EnumValue, 0, 1, 99);
      case Field::CPPTYPE_STRING:
        return BERTH_PUT(String, std::string(), std::string("a b,"), std::string("\"\\<\n\0", 5),
                         std::string("é\u2028"));
      case Field::CPPTYPE_MESSAGE:
        return Fill(field->is_repeated() ? *reflection.AddMessage(&message, field)
                                         : *reflection.MutableMessage(&message, field),
                    field->is_map() ? 0 : depth + 1);
    }
#undef BERTH_PUT
  }

  std::mt19937 random_;
};

template <typename Message>
void ExpectWhatTheLibraryWrites() {
  RandomFiller filler;
  protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  for (int round = 0; round < 30; ++round) {
    Message message;
    filler.Fill(message);
    std::string expected;
    ASSERT_TRUE(protobuf::util::MessageToJsonString(message, &expected, options).ok());
    ASSERT_EQ(boost::json::parse(WriteJson(message)), boost::json::parse(expected));
  }
}

TEST(JsonWriterTest, WritesWhatTheLibraryDoes) {
  ExpectWhatTheLibraryWrites<v1::SubmitJobResponse>();
  ExpectWhatTheLibraryWrites<v1::Config>();
  ExpectWhatTheLibraryWrites<v1::LogChunk>();
  ExpectWhatTheLibraryWrites<v1::ListQueuesResponse>();
  ExpectWhatTheLibraryWrites<v1::ListPoolsResponse>();
  ExpectWhatTheLibraryWrites<v1::SessionOutput>();
}

}  // namespace
}  // namespace berth::schema
