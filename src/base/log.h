#pragma once

// The log of a server or an agent, on standard error. Each entry is one line, whatever its text
// holds. Thread-safe, but for ConfigureLog and SetLogSink, which come before any thread starts.

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace berth {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

// A fact about an entry, for programs to select by. One with empty text is left out.
struct LogField {
  LogField(std::string_view key, std::string_view value) : name(key), text(value) {}
  LogField(std::string_view key, int64_t value) : name(key), number(value), is_number(true) {}

  std::string_view name;
  std::string_view text;
  int64_t number = 0;
  bool is_number = false;
};

// Until it is called: text, from kInfo up.
void ConfigureLog(LogFormat format, LogLevel least);
// Takes the messages of WriteLog in place of standard error. Null gives them back.
void SetLogSink(std::function<void(LogLevel, std::string_view)> sink);
bool IsLogged(LogLevel level);

void WriteLog(LogLevel level, std::string_view message, std::span<const LogField> fields = {});

// For entries that come by the thousand: gather their lines, and write them together.
void AppendLogLine(std::string& lines, LogLevel level, std::string_view message,
                   std::span<const LogField> fields = {});
void WriteLogLines(std::string_view lines);

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogError(fmt::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace berth
