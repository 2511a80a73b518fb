#include "kube/log_parser.h"

#include <gtest/gtest.h>

#include <random>

#include "kube/json.h"

namespace berth::kube {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

struct Line {
  int64_t time;
  std::string text;
};

// What a kubelet would send.
std::string Serve(const std::vector<Line>& log, const std::string& since) {
  std::string stream;
  for (const Line& line : log) {
    if (line.time < ParseTimestamp(since).value_or(0)) continue;
    stream += fmt::format("{}.{:09}Z {}", FormatTimestamp(line.time).substr(0, 19),
                          line.time % kSecond, line.text);
  }
  return stream;
}

std::string ReadAll(LogParser& parser, const std::vector<Line>& log) {
  const std::string output = parser.Feed(Serve(log, parser.BeginStream()));
  return output + parser.EndStream();
}

TEST(LogParserTest, BreaksAndRestartsAnywhereGiveEachByteOnce) {
  const unsigned seed = std::random_device()();
  SCOPED_TRACE(seed);
  std::mt19937 random(seed);
  const int rounds = std::getenv("BERTH_SOAK") == nullptr ? 100 : 10000;
  for (int round = 0; round < rounds; ++round) {
    std::vector<Line> log;
    std::string expected;
    int64_t time = 1'700'000'000 * kSecond;
    for (int i = 0; i < 30; ++i) {
      // Some lines share a time, and some are stamped out of order.
      const bool early = random() % 5 == 0;
      if (early || random() % 4 != 0) time += 1 + static_cast<int64_t>(random() % kSecond);
      log.push_back({time, std::string(random() % 4, ' ') + std::to_string(i) + "\n"});
      if (early) log.push_back({time - kSecond / 2 - i, "\n"});
      if (early) ++time;
    }
    log.push_back({time + 1, "no newline"});
    for (const Line& line : log) expected += line.text;

    std::string output;
    LogParser parser("");
    for (int broken = 0; broken < 10; ++broken) {
      std::string stream = Serve(log, parser.BeginStream());
      stream.resize(random() % stream.size() / 3);
      for (size_t at = 0, size = 0; at < stream.size(); at += size) {
        size = 1 + random() % 50;
        output += parser.Feed(stream.substr(at, size));
      }
      if (random() % 2 == 0) parser = LogParser(parser.cursor());
    }
    ASSERT_EQ(output + ReadAll(parser, log), expected);
    EXPECT_EQ(ReadAll(parser, log), "");
  }
}

TEST(LogParserTest, SaysWhereRotationLeftAGap) {
  for (const int64_t later : {kSecond / 10, 60 * kSecond}) {
    LogParser parser("");
    EXPECT_EQ(ReadAll(parser, {{9 * kSecond, "old\n"}}), "old\n");
    const std::vector<Line> rotated = {{9 * kSecond + later, "new\n"}};
    EXPECT_EQ(ReadAll(parser, rotated), std::string(LogParser::kGapNotice) + "new\n");
    EXPECT_EQ(ReadAll(parser, rotated), "");
  }
}

TEST(LogParserTest, TheKubeletsOwnWordsAreNotOutput) {
  LogParser parser("");
  parser.BeginStream();
  EXPECT_EQ(parser.Feed("2026-01-02T05:04:05.5+02:00 a\nunable to retrieve logs"), "a\n");
  EXPECT_EQ(parser.complaint(), "unable to retrieve logs");
  EXPECT_EQ(parser.BeginStream(), "2026-01-02T03:04:04Z");
}

TEST(LogParserTest, AnOverlongTimeIsNoneWhetherItComesWholeOrInPieces) {
  const std::string line = "2026-01-02T03:04:05." + std::string(30, '0') + "Z a\n";
  for (const size_t cut : {size_t{0}, size_t{45}}) {
    LogParser parser("");
    parser.BeginStream();
    EXPECT_EQ(parser.Feed(line.substr(0, cut)), "");
    EXPECT_EQ(parser.Feed(line.substr(cut)), "");
  }
}

}  // namespace
}  // namespace berth::kube
