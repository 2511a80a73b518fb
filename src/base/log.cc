#include "base/log.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "base/text.h"

namespace berth {
namespace {

constexpr std::array<std::string_view, 4> kLogLevelNames = {"debug", "info", "warning", "error"};

struct LogSettings {
  LogFormat format = LogFormat::kText;
  LogLevel least = LogLevel::kInfo;
  std::function<void(LogLevel, std::string_view)> sink;
};

LogSettings& TheLogSettings() {
  static LogSettings settings;
  return settings;
}

// RFC 3339, in the local time zone, to the millisecond.
void AppendLogTime(std::string& line) {
  struct Second {
    time_t value = -1;
    std::array<char, 32> clock{};
    std::array<char, 16> zone{};
  };
  thread_local Second last;
  const auto now = std::chrono::system_clock::now();
  if (const time_t second = std::chrono::system_clock::to_time_t(now); second != last.value) {
    tm parts{};
    localtime_r(&second, &parts);
    last = {.value = second};
    strftime(last.clock.data(), last.clock.size(), "%Y-%m-%dT%T", &parts);
    const int64_t minutes = std::abs(parts.tm_gmtoff) / 60;
    fmt::format_to_n(last.zone.data(), last.zone.size() - 1, "{}{:02}:{:02}",
                     parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60, minutes % 60);
  }
  const auto millis = now.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
  line += fmt::format("{}.{:03}{}", last.clock.data(), millis, last.zone.data());
}

// Printable, with a short way for the usual text.
std::string OneLogLine(std::string_view text) {
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~'; };
  return std::ranges::all_of(text, is_plain) ? std::string(text) : Printable(text);
}

// As a JSON string.
void AppendLogQuoted(std::string& line, std::string_view text) {
  line += '"';
  for (const char byte : OneLogLine(text)) {
    if (byte == '"' || byte == '\\') line += '\\';
    line += byte;
  }
  line += '"';
}

bool IsLogWord(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) {
    return byte > ' ' && byte <= '~' && byte != '"' && byte != '=' && byte != '\\';
  });
}

}  // namespace

void ConfigureLog(LogFormat format, LogLevel least) {
  TheLogSettings().format = format;
  TheLogSettings().least = least;
}

void SetLogSink(std::function<void(LogLevel, std::string_view)> sink) {
  TheLogSettings().sink = std::move(sink);
}

bool IsLogged(LogLevel level) { return level >= TheLogSettings().least; }

void WriteLog(LogLevel level, std::string_view message, std::span<const LogField> fields) {
  if (!IsLogged(level)) return;
  if (TheLogSettings().sink) return TheLogSettings().sink(level, message);
  std::string line;
  AppendLogLine(line, level, message, fields);
  WriteLogLines(line);
}

void AppendLogLine(std::string& lines, LogLevel level, std::string_view message,
                   std::span<const LogField> fields) {
  if (!IsLogged(level)) return;
  const bool json = TheLogSettings().format == LogFormat::kJson;
  if (json) lines += R"({"time":")";
  AppendLogTime(lines);
  lines += json ? R"(","level":")" : " ";
  lines += kLogLevelNames.at(static_cast<size_t>(level));
  lines += json ? R"(","message":)" : " ";
  if (json) {
    AppendLogQuoted(lines, message);
  } else {
    lines += OneLogLine(message);
  }
  for (const LogField& field : fields) {
    if (!field.is_number && field.text.empty()) continue;
    lines.append(json ? ",\"" : " ").append(field.name).append(json ? "\":" : "=");
    if (field.is_number) {
      lines += std::to_string(field.number);
    } else if (json || !IsLogWord(field.text)) {
      AppendLogQuoted(lines, field.text);
    } else {
      lines += field.text;
    }
  }
  lines += json ? "}\n" : "\n";
}

void WriteLogLines(std::string_view lines) {
  // One call holds the stream's lock, so the lines of threads do not mix.
  std::fwrite(lines.data(), 1, lines.size(), stderr);
}

}  // namespace berth
