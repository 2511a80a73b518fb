#pragma once

// REST requests, turned into methods and their messages by the `route` options of api.proto.

#include <google/protobuf/descriptor.h>

#include <string>
#include <string_view>
#include <vector>

#include "api/call.h"

namespace berth::api {

struct RouteMatch {
  // Null if no route has this verb and path.
  const google::protobuf::MethodDescriptor* method = nullptr;
  // Without a method: why, and the verbs that the path does take, if any.
  std::string hint;
  std::vector<std::string> allowed_verbs;
};

// `target` is a path, with or without a query.
RouteMatch MatchRoute(std::string_view verb, std::string_view target);

struct RestInput {
  std::string_view target;
  std::string_view body;
  // The Idempotency-Key header. It means nothing to a method without that field.
  std::string_view idempotency_key;
};

// Fills `request` for the method that MatchRoute gave for this target.
Result<> DecodeRestRequest(const google::protobuf::MethodDescriptor& method, const RestInput& input,
                           Message& request);

// `target` without its query.
inline std::string_view PathOfTarget(std::string_view target) {
  return target.substr(0, target.find('?'));
}

}  // namespace berth::api
