#pragma once

// Secrets are made here, and are stored only as their Sha256.

#include <string>

#include "base/digest.h"

namespace berth {

// `length` lower-case letters and digits that cannot be guessed; each carries 5 bits.
std::string RandomText(size_t length);

}  // namespace berth
