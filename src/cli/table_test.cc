#include "cli/table.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace berth::cli {
namespace {

TEST(Table, AlignsWhatATerminalShows) {
  setenv("NO_COLOR", "1", 1);
  Table table({"A", "UNUSED", "B"});
  table.Add({"é日本", "", "1"});
  table.Add({"\x1b", "", ""});
  EXPECT_EQ(table.Text(), "A      B\né日本  1\n\\x1b   -\n");
}

TEST(Table, CsvCellsAreNeverFormulas) {
  Table table({"a", "b", "c"});
  table.Add({"=1+1", " @x", "say \"a,b\""});
  EXPECT_EQ(table.Csv(), "a,b,c\n'=1+1,' @x,\"say \"\"a,b\"\"\"\n");
}

}  // namespace
}  // namespace berth::cli
