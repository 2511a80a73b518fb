#include "base/check.h"

#include <cstdio>
#include <cstdlib>

namespace berth {

void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: this is a bug in Berth: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace berth
