#include "base/log.h"

#include <gmock/gmock.h>

#include <array>

namespace berth {
namespace {

class LogTest : public testing::Test {
 protected:
  ~LogTest() override { ConfigureLog(LogFormat::kText, LogLevel::kInfo); }

  static std::string Line(LogLevel level) {
    const std::array fields = {LogField("job", int64_t{7}), LogField("pool", ""),
                               LogField("queue", "a"),
                               LogField("name", "x\" job=8\n\xff\xe2\x80\xa8é")};
    std::string line;
    AppendLogLine(line, level, "one\ntwo", fields);
    return line;
  }
};

TEST_F(LogTest, TextKeepsEachEntryOnOneLineAndEachValueInItsField) {
  EXPECT_THAT(Line(LogLevel::kWarning),
              testing::AllOf(testing::ContainsRegex("^[0-9-]{10}T[0-9:.]{12}[-+][0-9:]{5} "),
                             testing::EndsWith(R"( warning one\x0atwo job=7 queue=a )"
                                               R"(name="x\" job=8\\x0a\\xff\\xe2\\x80\\xa8é")"
                                               "\n")));
}

TEST_F(LogTest, JsonHasNumbersAsNumbers) {
  ConfigureLog(LogFormat::kJson, LogLevel::kInfo);
  EXPECT_THAT(Line(LogLevel::kError),
              testing::EndsWith(R"(","level":"error","message":"one\\x0atwo","job":7,"queue":"a",)"
                                R"("name":"x\" job=8\\x0a\\xff\\xe2\\x80\\xa8é"})"
                                "\n"));
}

TEST_F(LogTest, LeavesOutWhatIsBelowItsLevel) {
  EXPECT_EQ(Line(LogLevel::kDebug), "");
  ConfigureLog(LogFormat::kText, LogLevel::kError);
  EXPECT_EQ(Line(LogLevel::kWarning), "");
  EXPECT_NE(Line(LogLevel::kError), "");
}

}  // namespace
}  // namespace berth
