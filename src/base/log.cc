#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "base/text.h"

namespace berth {

void WriteLog(LogLevel level, std::string_view message) {
  static const auto logger = [] {
    auto made = spdlog::stderr_color_mt("berth");
    made->set_pattern("%Y-%m-%dT%T.%e%z %^%l%$ %v");
    return made;
  }();
  const auto severity = level == LogLevel::kInfo      ? spdlog::level::info
                        : level == LogLevel::kWarning ? spdlog::level::warn
                                                      : spdlog::level::err;
  const std::string line = Printable(message);
  logger->log(severity, spdlog::string_view_t(line));
}

}  // namespace berth
