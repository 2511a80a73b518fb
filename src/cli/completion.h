#pragma once

#include <string>
#include <vector>

#include "cli/verbs.h"

namespace berth::cli {

// What may stand for the last of `words`, which are those typed after "berth". Each line is a word,
// a tab and its meaning. Where there is none, the shell offers files. No server is asked.
std::string Completions(const std::vector<Verb>& verbs, std::vector<std::string> words);

}  // namespace berth::cli
