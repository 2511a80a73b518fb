#include "kube/log_parser.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "kube/json.h"

namespace berth::kube {
namespace {

// How far out of order lines are taken to be at most.
constexpr int64_t kDisorderNanoseconds = 1'000'000'000;
constexpr size_t kMaxHeldBytes = 1 << 20;
constexpr size_t kMaxStampBytes = 40;
constexpr size_t kMaxQuotedBytes = 300;

}  // namespace

LogParser::LogParser(std::string_view cursor) {
  const auto parts = Split(cursor, ' ');
  if (parts.size() != 3) return;
  delivered_ = {.time = ParseNumber<int64_t>(parts[0]).value_or(0),
                .repeat = ParseNumber<int64_t>(parts[1]).value_or(0),
                .bytes = ParseNumber<size_t>(parts[2]).value_or(0)};
}

std::string LogParser::cursor() const {
  return fmt::format("{} {} {}", delivered_.time, delivered_.repeat, delivered_.bytes);
}

std::string LogParser::BeginStream() {
  reading_ = {};
  seeking_ = delivered_.time != 0;
  part_ = Part::kStamp;
  held_.clear();
  stamp_.clear();
  complaint_.clear();
  return seeking_ ? FormatTimestamp(delivered_.time - kDisorderNanoseconds) : "";
}

std::string LogParser::Feed(std::string_view data) {
  std::string output;
  while (!data.empty()) {
    if (part_ == Part::kStamp) {
      const size_t end = std::min(data.find_first_of(" \n"), data.size());
      stamp_.append(data.substr(0, end));
      data.remove_prefix(end);
      const bool may_be_stamp = stamp_.size() <= kMaxStampBytes;
      if (data.empty() && may_be_stamp) break;
      BeginLine(may_be_stamp && data.starts_with(' ') ? ParseTimestamp(stamp_) : std::nullopt,
                output);
      if (part_ == Part::kText) data.remove_prefix(1);
      continue;
    }
    const std::string_view text = data.substr(0, std::min(data.find('\n'), data.size() - 1) + 1);
    data.remove_prefix(text.size());
    if (part_ == Part::kText) {
      TakeText(text, output);
    } else if (complaint_.size() < kMaxQuotedBytes) {
      complaint_.append(text.substr(0, kMaxQuotedBytes));
    }
    if (text.ends_with('\n')) part_ = Part::kStamp;
  }
  return output;
}

std::string LogParser::EndStream() {
  std::string output;
  if (seeking_ && !held_.empty()) GiveUpSeeking(output);
  return output;
}

void LogParser::BeginLine(std::optional<int64_t> time, std::string& output) {
  // A stream may begin with the unstamped rest of a long line, which is no complaint.
  complaint_ = time ? "" : stamp_.substr(0, kMaxQuotedBytes);
  stamp_.clear();
  part_ = time ? Part::kText : Part::kJunk;
  if (!time) return;
  reading_ = {.time = *time, .repeat = *time == reading_.time ? reading_.repeat + 1 : 1};
  if (!seeking_) return;
  if (reading_.time == delivered_.time && reading_.repeat == delivered_.repeat) {
    seeking_ = false;
    held_.clear();
  } else if (*time > delivered_.time + kDisorderNanoseconds || held_.size() > kMaxHeldBytes) {
    GiveUpSeeking(output);
  }
}

void LogParser::TakeText(std::string_view text, std::string& output) {
  const size_t offset = std::exchange(reading_.bytes, reading_.bytes + text.size());
  if (seeking_) {
    if (reading_.time <= delivered_.time) return;
    held_.append(text);
    held_end_ = reading_;
    return;
  }
  if (reading_.time == delivered_.time && reading_.repeat == delivered_.repeat) {
    if (reading_.bytes <= delivered_.bytes) return;
    text.remove_prefix(delivered_.bytes - std::min(offset, delivered_.bytes));
  }
  output.append(text);
  delivered_ = reading_;
}

void LogParser::GiveUpSeeking(std::string& output) {
  seeking_ = false;
  output.append(kGapNotice);
  if (!held_.empty()) delivered_ = held_end_;
  output.append(std::exchange(held_, {}));
}

}  // namespace berth::kube
