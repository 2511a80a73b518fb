#pragma once

// What keeps a job from starting, in words.

#include <map>
#include <string>

#include "control/job_record.h"
#include "control/pool_rules.h"
#include "core/explanation.h"

namespace berth::control {

// Whether a queue's quota holds the job back, whatever room there is.
bool IsQuota(core::Cause cause);
// The stable code.
const char* ReasonCode(core::Cause cause);
// A few words, for a list of jobs.
std::string SummariseObstacle(const core::Obstacle& obstacle);
// Whole sentences, with the numbers.
std::string DescribeObstacle(const JobRecord& job, const core::Obstacle& obstacle);
// Sentences that stay true for as long as the cause does.
std::string DescribeCause(const JobRecord& job, const core::Obstacle& obstacle);
// Changes when DescribeCause would name another cause.
std::string IdentifyCause(const core::Obstacle& obstacle);
// "Pool cloud can grow to 4 machines, each with 8 h100 GPUs and 96 CPUs."
std::string DescribeGrowth(const PoolRules& pool);
// How many nodes each rule excludes, by the rule's stable code.
std::map<std::string, uint32_t> CountExclusions(const core::FitFacts& fit);

}  // namespace berth::control
