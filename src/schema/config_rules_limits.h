#pragma once

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

Result<> CheckLimits(const v1::LimitsConfig& limits);

// For each listener.
uint32_t ConnectionLimit(const v1::LimitsConfig& limits);
uint32_t StreamLimit(const v1::LimitsConfig& limits);

}  // namespace berth::schema
