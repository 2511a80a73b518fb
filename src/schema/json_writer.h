#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace berth::schema {

// What protobuf's own printer gives on one line, with fields that lack presence always printed.
// That one serialises the message and builds a tree of all its type's fields, which took longer
// than everything else that the server does for a submission.
std::string WriteJson(const google::protobuf::Message& message);

}  // namespace berth::schema
