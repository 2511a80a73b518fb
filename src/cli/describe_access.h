#pragma once

#include <string>

#include "berth/v1/api.pb.h"

namespace berth::cli {

// "ada (user)", or "ada (operator in vision; viewer in speech; until 2026-03-01 14:20)".
std::string DescribeCaller(const v1::Server& server);

}  // namespace berth::cli
