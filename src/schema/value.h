#pragma once

// What YAML, JSON and flags have in common, before a schema gives it types.

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace berth::schema {

// Far deeper than any message of the API.
inline constexpr size_t kDeepestNesting = 32;
// Of one request, in any form. Each takes far more memory than its few bytes.
inline constexpr size_t kMostRequestValues = 2'000'000;

std::unexpected<Error> TooManyValues();
std::string NestedTooDeeply();

struct Value {
  enum class Kind {
    kBlank,  // nothing was written, or YAML's ~
    kNull,
    kScalar,
    kList,
    kMap,
  };

  Kind kind = Kind::kBlank;
  // From 1; 0 if it is not from a file.
  int line = 0;
  // Its key, if it is in a map.
  std::string key;
  // A scalar as it was written.
  std::string text;
  // It is text whatever it looks like, as in quotes.
  bool quoted = false;
  // Of a list or a map, in the order written. Keys may repeat.
  std::vector<Value> items;
};

// Whether two names differ only in case, dashes and underscores: gpuType, gpu_type and gpu-type.
bool SameName(std::string_view a, std::string_view b);

// The line of the field at `path`, as in "roles[1].memory", or of the nearest one around it.
int LineOf(const Value& root, std::string_view path);

// A JSON number without its exponent, as amounts are written. Other text is returned as it is.
std::string WithoutExponent(std::string number);

}  // namespace berth::schema
