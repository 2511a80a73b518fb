#pragma once

#include <google/protobuf/timestamp.pb.h>

#include "base/time.h"

namespace berth::schema {

inline google::protobuf::Timestamp ToTimestamp(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  google::protobuf::Timestamp stamp;
  stamp.set_seconds(seconds.time_since_epoch().count());
  stamp.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(time - seconds).count()));
  return stamp;
}

inline Time FromTimestamp(const google::protobuf::Timestamp& stamp) {
  return Time(std::chrono::seconds(stamp.seconds()) + Duration(stamp.nanos() / 1000));
}

}  // namespace berth::schema
