#pragma once

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

// The part of CheckConfig for `access`. The error names a field within it.
Result<> CheckAccess(const v1::Config& config);

}  // namespace berth::schema
