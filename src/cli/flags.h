#pragma once

#include <string>
#include <vector>

#include "cli/invocation.h"
#include "cli/verbs.h"

namespace berth::cli {

// Its own, and those that every verb has.
std::vector<Flag> FlagsOf(const Verb& verb);

// `words` are those after the verb. Every verb also has --state, --server and --help.
Result<Invocation> ParseFlags(const Verb& verb, const std::vector<std::string>& words);

std::string Help(const Verb& verb);

}  // namespace berth::cli
