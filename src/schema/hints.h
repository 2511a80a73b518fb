#pragma once

#include <google/protobuf/descriptor.h>

#include <string>
#include <string_view>

namespace berth::schema {

// What someone probably meant by the field `name`, which `type` does not have. `root` is the type
// of the whole input.
std::string HintForUnknownField(std::string_view name, const google::protobuf::Descriptor& type,
                                const google::protobuf::Descriptor& root);

// The field of a job that another scheduler's word stands for: "memory" for "mem". Else empty.
std::string_view JobFieldFor(std::string_view habit);

// In any spelling that SameName allows. Null if there is none.
const google::protobuf::FieldDescriptor* FindField(const google::protobuf::Descriptor& type,
                                                   const std::string& name);

}  // namespace berth::schema
