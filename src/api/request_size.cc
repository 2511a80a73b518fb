#include "api/request_size.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "schema/value.h"

namespace berth::api {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// Stops at what is malformed, and once there are too many.
bool CountValues(google::protobuf::io::CodedInputStream& input,
                 const google::protobuf::Descriptor* type, size_t& count) {
  while (const uint32_t tag = input.ReadTag()) {
    if (++count > schema::kMostRequestValues) return false;
    // Unknown fields may stand in groups, and are kept one by one.
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_END_GROUP) return true;
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) {
      if (!input.IncrementRecursionDepth() || !CountValues(input, nullptr, count)) return false;
      input.DecrementRecursionDepth();
      continue;
    }
    const auto* field =
        type == nullptr ? nullptr : type->FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field == nullptr || field->message_type() == nullptr ||
        Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&input, tag)) return false;
      continue;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size)) return false;
    const auto [outer, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
    if (depth_left < 0 || !CountValues(input, field->message_type(), count) ||
        !input.DecrementRecursionDepthAndPopLimit(outer)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Result<> CheckValueCount(std::string_view bytes, const google::protobuf::Descriptor& type) {
  constexpr size_t kSmallestValueBytes = 2;
  if (bytes.size() <= kSmallestValueBytes * schema::kMostRequestValues) return {};
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  size_t count = 0;
  CountValues(input, &type, count);
  if (count > schema::kMostRequestValues) return schema::TooManyValues();
  return {};
}

}  // namespace berth::api
