#include "doctor/findings.h"

#include <algorithm>

#include "base/text.h"
#include "cli/terminal.h"

namespace berth::doctor {
namespace {

constexpr Duration kExpiryNotice = std::chrono::days(14);
constexpr int kMostItemsShown = 10;

cli::Colour ColourOfStatus(v1::Finding::Status status) {
  switch (status) {
    case v1::Finding::ok: return cli::Colour::kGreen;
    case v1::Finding::warning: return cli::Colour::kYellow;
    case v1::Finding::failure: return cli::Colour::kRed;
    default: return cli::Colour::kFaint;
  }
}

}  // namespace

void Findings::Ok(std::string_view check, std::string_view message, const Items& items) {
  Add(v1::Finding::ok, check, message, "", items);
}

void Findings::Skip(std::string_view check, std::string_view why) {
  Add(v1::Finding::skipped, check, why, "", {});
}

void Findings::Warn(std::string_view check, std::string_view message, std::string_view fix,
                    const Items& items) {
  Add(v1::Finding::warning, check, message, fix, items);
}

void Findings::Fail(std::string_view check, std::string_view message, std::string_view fix,
                    const Items& items) {
  Add(v1::Finding::failure, check, message, fix, items);
}

void Findings::JudgeExpiry(std::string_view check, std::string_view what, Time end,
                           std::string_view fix) {
  const Duration left = end - WallClock();
  if (left <= Duration::zero()) {
    return Fail(check, fmt::format("{} expired {} ago", what, FormatDuration(-left)), fix);
  }
  const std::string message = fmt::format("{} expires in {}", what, FormatDuration(left));
  left < kExpiryNotice ? Warn(check, message, fix) : Ok(check, message);
}

bool Findings::Has(std::string_view check) const {
  return std::ranges::count(diagnosis_.findings(), check, &v1::Finding::check) > 0;
}

void Findings::Add(v1::Finding::Status status, std::string_view check, std::string_view message,
                   std::string_view fix, const Items& items) {
  const bool was_healthy = diagnosis_.findings().empty() || diagnosis_.healthy();
  diagnosis_.set_healthy(was_healthy && status != v1::Finding::failure);
  v1::Finding& finding = *diagnosis_.add_findings();
  finding.set_status(status);
  finding.set_check(std::string(check));
  finding.set_message(Printable(message));
  finding.set_fix(Printable(fix));
  for (const std::string& item : items) finding.add_items(Printable(item));
}

std::string Findings::Text() const {
  size_t width = 0;
  for (const v1::Finding& each : diagnosis_.findings())
    width = std::max(width, each.check().size());
  const std::string indent(std::string_view("warning  ").size() + width + 2, ' ');
  std::string text;
  for (const v1::Finding& each : diagnosis_.findings()) {
    const std::string status = fmt::format("{:7}", v1::Finding::Status_Name(each.status()));
    text += fmt::format("{}  {:{}}  {}\n", cli::Paint(status, ColourOfStatus(each.status())),
                        each.check(), width, each.message());
    if (each.fix().empty()) continue;
    for (int i = 0; i < std::min(each.items_size(), kMostItemsShown); ++i) {
      text += fmt::format("{}- {}\n", indent, each.items(i));
    }
    if (each.items_size() > kMostItemsShown) {
      text += fmt::format("{}- and {} more, which -o json lists\n", indent,
                          each.items_size() - kMostItemsShown);
    }
    text += fmt::format("{}Fix: {}\n", indent, each.fix());
  }
  const auto count = [this](v1::Finding::Status status) {
    return Count(std::ranges::count(diagnosis_.findings(), status, &v1::Finding::status),
                 v1::Finding::Status_Name(status));
  };
  return text + fmt::format("\n{}, {}\n", count(v1::Finding::failure), count(v1::Finding::warning));
}

}  // namespace berth::doctor
