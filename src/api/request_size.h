#pragma once

#include <google/protobuf/descriptor.h>

#include <string_view>

#include "base/result.h"

namespace berth::api {

// Two bytes of a request can take hundreds of times as much memory once they are parsed, so its
// values are counted first. A request that is malformed passes, for the parser to refuse.
Result<> CheckValueCount(std::string_view bytes, const google::protobuf::Descriptor& type);

}  // namespace berth::api
