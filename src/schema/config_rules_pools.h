#pragma once

// What makes the pools of a config valid, and the settings of the agents that join them.

#include "base/result.h"
#include "berth/v1/config.pb.h"

namespace berth::schema {

// It has a provider, and so grows and shrinks.
inline bool IsSized(const v1::PoolConfig& pool) {
  return pool.has_workers() || pool.has_placeholders() || pool.has_commands();
}

// The queues and templates of `config` have been checked.
Result<> CheckPoolSettings(const v1::Config& config);

}  // namespace berth::schema
