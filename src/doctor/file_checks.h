#pragma once

// Checks of what is on this machine's disk.

#include <functional>
#include <optional>

#include "base/state_folder.h"
#include "berth/v1/config.pb.h"
#include "doctor/findings.h"
#include "doctor/setup.h"

namespace berth::doctor {

void CheckPrograms(Findings& findings);
// Also by `further_rule`, and the files that it names. Nothing if it is refused.
std::optional<v1::Config> CheckConfigFile(
    const std::string& path, const std::function<Result<>(const v1::Config&)>& further_rule,
    Findings& findings);
// `setup` is complete only if `holder_is_known`.
void CheckStateFolder(const StateFolder& folder, const Setup& setup, bool holder_is_known,
                      Findings& findings);
void CheckTlsFiles(const Setup& setup, Findings& findings);

}  // namespace berth::doctor
