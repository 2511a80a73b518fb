#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace berth::kube {

// Turns a container's timestamped log, read in any number of overlapping streams, into its output
// with each byte once.
//
// A stream can only be asked to begin at a whole second, and times do not always rise, since
// standard output and standard error are stamped apart. So a position is a line, known by its time,
// and a new stream is skipped until that line comes by.
class LogParser {
 public:
  // `cursor` is empty, or from an earlier parser of the same log.
  explicit LogParser(std::string_view cursor);

  // Prepares for a new stream, and returns its `sinceTime`: empty for the whole log.
  std::string BeginStream();
  // These return the output that is new.
  std::string Feed(std::string_view data);
  std::string EndStream();

  // The position after all the output that was returned.
  std::string cursor() const;
  // What the stream held besides the log: the kubelet reports errors that way.
  const std::string& complaint() const { return complaint_; }

  // Stands in the output where the node no longer had the line to go on from.
  static constexpr std::string_view kGapNotice =
      "[berth: some output may be missing here, because the node rotated its log]\n";

 private:
  struct Position {
    // In nanoseconds. 0 before the first line.
    int64_t time = 0;
    // Counts lines in a row that have this time, from 1.
    int64_t repeat = 0;
    // Of that line.
    size_t bytes = 0;
  };

  void BeginLine(std::optional<int64_t> time, std::string& output);
  void TakeText(std::string_view text, std::string& output);
  void GiveUpSeeking(std::string& output);

  Position delivered_;
  Position reading_;
  bool seeking_ = false;
  // Later lines met while seeking. They are new only if the line sought never comes.
  std::string held_;
  Position held_end_;
  // The start of a line, until its time is complete.
  std::string stamp_;
  enum class Part { kStamp, kText, kJunk } part_ = Part::kStamp;
  std::string complaint_;
};

}  // namespace berth::kube
