#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"
#include "base/time.h"

namespace boost::json {
class value;  // NOLINT(readability-identifier-naming): Boost named it
}

namespace berth::kube {

// A view into a JsonDocument. What is missing, or has another type, reads as empty, which is how
// Kubernetes leaves out defaults.
class Json {
 public:
  Json() = default;
  explicit Json(const boost::json::value* value) : value_(value) {}

  // False if it is missing or null.
  explicit operator bool() const;
  Json operator[](std::string_view field) const;

  std::string_view text() const;
  std::string string() const { return std::string(text()); }
  // The text of a string, or of a number.
  std::string literal() const;
  // Appends it as JSON. It must not be missing.
  void AppendTo(std::string& out) const;
  // As JSON. Empty if it is missing or null.
  std::string Serialise() const;
  // Equal for equal values whose fields are in the same order.
  size_t Hash() const;
  int64_t integer() const;
  bool is_true() const;
  std::optional<Time> time() const;

  std::vector<Json> items() const;
  std::vector<std::pair<std::string_view, Json>> fields() const;
  // The first item whose `field` is the string `value`.
  Json Find(std::string_view field, std::string_view value) const;

 private:
  const boost::json::value* value_ = nullptr;
};

class JsonDocument {
 public:
  // `metadata.managedFields` is often the larger half of an object, and few readers need it.
  enum class ManagedFields { kKeep, kSkip };

  // Malformed text gives a missing root. What is nested hundreds deep reads as null.
  explicit JsonDocument(std::string_view text, ManagedFields managed_fields = ManagedFields::kKeep);
  ~JsonDocument();

  Json root() const;

 private:
  struct Tree;
  std::unique_ptr<Tree> tree_;
};

size_t MixHashes(size_t first, size_t second);

// `text` as a JSON string, with its quotes.
std::string Quote(std::string_view text);

// RFC 3339, as nanoseconds since 1970.
std::optional<int64_t> ParseTimestamp(std::string_view text);
// In UTC, rounded down to the second.
std::string FormatTimestamp(int64_t nanoseconds);

}  // namespace berth::kube
