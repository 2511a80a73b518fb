#pragma once

// Errors as they travel over the API.

#include "base/result.h"
#include "berth/v1/api.pb.h"

namespace berth::schema {

v1::Error ToMessage(const Error& error);
Error FromMessage(const v1::Error& message);

}  // namespace berth::schema
