#pragma once

#include <fmt/core.h>

#include <expected>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace berth {

enum class ErrorCode {
  kInvalid,  // the input is malformed
  kRefused,  // the input is well formed, but cannot be honoured as things stand
  kNotFound,
  kConflict,         // it clashes with something that exists
  kUnauthenticated,  // the caller is unknown
  kDenied,           // the caller is known, and may not
  kUnavailable,      // trying again later may work
  kExhausted,        // the caller is past a limit on how much they may use at once
  kInternal,
};

// A failure that the world can cause. The message is for a person: the cause, then the remedy.
struct Error {
  ErrorCode code = ErrorCode::kInternal;
  std::string message;
  // The input field at fault, as in "roles[1].memory"; empty if there is none.
  std::string field;
  // With kExhausted: after how long the same request may work. 0 if waiting alone is no remedy.
  unsigned retry_after_seconds = 0;
};

template <typename T = void>
using Result = std::expected<T, Error>;

// Receives the outcome of asynchronous work, exactly once.
template <typename T = void>
using Callback = std::function<void(Result<T>)>;

template <typename... Args>
std::unexpected<Error> Fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

template <typename... Args>
std::unexpected<Error> Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Fail(ErrorCode::kInvalid, format, std::forward<Args>(args)...);
}

// Blames a failure on `field`, or on the part of `field` that it already names.
template <typename T>
Result<T> InField(std::string_view field, Result<T> result) {
  if (!result && !field.empty()) {
    std::string& inner = result.error().field;
    inner = fmt::format("{}{}{}", field, inner.empty() || inner[0] == '[' ? "" : ".", inner);
  }
  return result;
}

// A well-formed `field` that cannot be honoured.
template <typename... Args>
Result<> Refuse(std::string_view field, fmt::format_string<Args...> format, Args&&... args) {
  return InField<void>(field, Fail(ErrorCode::kRefused, format, std::forward<Args>(args)...));
}

}  // namespace berth

#define BERTH_CONCAT_INNER(a, b) a##b
#define BERTH_CONCAT(a, b) BERTH_CONCAT_INNER(a, b)

// Returns the error of a Result from the enclosing function.
#define BERTH_TRY(...)                                        \
  do {                                                        \
    if (auto berth_tried = (__VA_ARGS__); !berth_tried) {     \
      return std::unexpected(std::move(berth_tried).error()); \
    }                                                         \
  } while (false)

// BERTH_ASSIGN(auto size, Parse(text)) takes the value of a Result, or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration
#define BERTH_ASSIGN(target, ...) \
  BERTH_ASSIGN_VIA(BERTH_CONCAT(berth_result_, __LINE__), target, __VA_ARGS__)
#define BERTH_ASSIGN_VIA(result, target, ...)                     \
  auto result = (__VA_ARGS__);                                    \
  if (!result) return std::unexpected(std::move(result).error()); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
