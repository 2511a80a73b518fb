#pragma once

#include <string>

#include "berth/v1/job.pb.h"

namespace berth::cli {

// What `berth show` prints.
std::string JobReport(const v1::Job& job);

}  // namespace berth::cli
