#pragma once

// What the manual page and the shells' completion know of a verb.

#include <string>
#include <vector>

#include "cli/verbs.h"

namespace berth::cli {

struct VerbReference {
  // With what the verb takes, as in "[FLAGS] JOB".
  std::string usage;
  std::vector<Flag> flags;
  // Examples and remarks, laid out in lines.
  std::string notes;
  // Verbs of two words that begin with this one, and that only berthd knows.
  std::vector<Verb> inner_verbs;
};

// Of a verb that berthd does, this reads berthd's help.
Result<VerbReference> ReferenceOf(const Verb& verb);

}  // namespace berth::cli
