#include "daemon/config_watcher.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "base/manual_loop.h"

namespace berth::daemon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ConfigWatcherTest : public testing::Test {
 protected:
  ~ConfigWatcherTest() override { std::filesystem::remove(path); }

  void Watch() {
    ASSERT_TRUE(watcher.Read());
    watcher.Watch([this](const v1::Config& config) -> Result<> {
      if (refusing) return Fail(ErrorCode::kRefused, "a queue has jobs");
      applied.push_back(config.queues().empty() ? "" : config.queues(0).name());
      return {};
    });
  }

  void Write(std::string_view text, int looks = 3) {
    ASSERT_TRUE(ReplaceFile(path, text));
    Look(looks);
  }

  void Look(int times) { loop.Advance(times * ConfigWatcher::kInterval); }

  const std::string path = fmt::format("{}berth-config-{}.yaml", testing::TempDir(), getpid());
  ManualLoop loop;
  ConfigWatcher watcher{loop, path, false};
  std::vector<std::string> applied;
  bool refusing = false;
};

TEST_F(ConfigWatcherTest, FollowsAFileThatAppearsChangesAndGoes) {
  Watch();
  Write("queues: [{name: a}]");
  Write("queues: [{name: b}]");
  std::filesystem::remove(path);
  Look(3);
  EXPECT_THAT(applied, ElementsAre("a", "b", ""));
}

TEST_F(ConfigWatcherTest, SkipsAFileThatIsStillBeingWritten) {
  Watch();
  Write("queues: [{name: half}]", 1);
  Write("queues: [{name: whole}]");
  EXPECT_THAT(applied, ElementsAre("whole"));
}

TEST_F(ConfigWatcherTest, ReportsABadFileUntilItIsMended) {
  Watch();
  Write("version: 1\nqeues: []");
  EXPECT_THAT(watcher.problem(), HasSubstr(path + ":2"));
  Write("queues: [{name: a}]");
  EXPECT_EQ(watcher.problem(), "");
  EXPECT_THAT(applied, ElementsAre("a"));
}

TEST_F(ConfigWatcherTest, OffersARefusedConfigAgain) {
  Watch();
  refusing = true;
  Write("queues: [{name: a}]");
  EXPECT_THAT(watcher.problem(), HasSubstr("a queue has jobs"));
  refusing = false;
  Look(3);
  EXPECT_THAT(applied, ElementsAre("a"));
  EXPECT_EQ(watcher.problem(), "");
}

TEST_F(ConfigWatcherTest, ANamedFileMustExist) {
  EXPECT_FALSE(ConfigWatcher(loop, path, true).Read());
}

}  // namespace
}  // namespace berth::daemon
