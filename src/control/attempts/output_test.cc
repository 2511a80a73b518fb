#include "control/attempts/output.h"

#include "control/testing/service_fixture.h"

namespace berth::control {
namespace {

class OutputTest : public ServiceTest {
 protected:
  static constexpr size_t kLimit = size_t{1} << 20U;

  void SetUp() override {
    ServiceTest::SetUp();
    ASSERT_TRUE(Configure(R"({"limits": {"output": "1Mi"}})"));
  }

  // Piece number N is 4Ki long, and begins with N.
  void Print(JobId id, int from, int to) {
    for (int number = from; number < to; ++number) Output(id, 0, fmt::format("{:<4096}", number));
  }

  std::vector<v1::LogChunk> Read(JobId id, std::string_view more = "") {
    std::vector<v1::LogChunk> chunks;
    const auto stream = service_->ReadLogs(caller_, FromJson<v1::ReadLogsRequest>(About(id, more)));
    while (true) {
      const std::vector<v1::LogChunk> next = Next(stream)->value().value();
      if (next.empty()) return chunks;
      chunks.insert(chunks.end(), next.begin(), next.end());
    }
  }

  // Checks that `chunks` are the first and the last of `count` pieces, around a true notice.
  static void ExpectBothEnds(const std::vector<v1::LogChunk>& chunks, int count, size_t limit) {
    const auto notice = std::ranges::find(chunks, "", &v1::LogChunk::role);
    ASSERT_NE(notice, chunks.end());
    int number = 0;
    for (auto chunk = chunks.begin(); chunk != notice; ++chunk) {
      EXPECT_EQ(std::stoi(chunk->data()), number++);
    }
    const int kept_after = static_cast<int>(chunks.end() - notice - 1);
    const int removed = count - number - kept_after;
    EXPECT_THAT(notice->data(), testing::HasSubstr(fmt::format("\n{} bytes", removed * 4096)));
    EXPECT_GT(number * 4096, limit * 0.45);
    EXPECT_GT(kept_after * 4096, limit * 0.45);
    EXPECT_LE((number + kept_after) * 4096, limit);
    number += removed;
    for (auto chunk = notice + 1; chunk != chunks.end(); ++chunk) {
      EXPECT_EQ(std::stoi(chunk->data()), number++);
    }
  }
};

TEST_F(OutputTest, KeepsAllUpToTheLimitAndThenBothEndsAlsoOverARestart) {
  const JobId id = Submit();
  Started(id);
  Print(id, 0, 250);
  EXPECT_EQ(Read(id).size(), 250);
  EXPECT_THAT(Job(id).warnings(), testing::IsEmpty());
  Print(id, 250, 400);
  ExpectBothEnds(Read(id), 400, kLimit);
  Restart();
  Print(id, 400, 700);
  ExpectBothEnds(Read(id), 700, kLimit);
  ExpectBothEnds(Read(id, R"(, "rank": 0, "role": "main", "attempt": 0)"), 700, kLimit);
  EXPECT_EQ(State(id), v1::Job::running);
  EXPECT_THAT(Job(id).warnings(), testing::ElementsAre(testing::HasSubstr("limits.output")));
}

TEST_F(OutputTest, TakesLittleMoreOfANearlyFullDiskUntilThereIsRoomAgain) {
  ASSERT_TRUE(Configure("{}"));
  const JobId id = Submit();
  Started(id);
  store_->SetNearlyFull(true);
  Print(id, 0, 490);
  EXPECT_EQ(Read(id).size(), 490);
  Print(id, 490, 800);
  const std::vector<v1::LogChunk> kept = Read(id);
  ExpectBothEnds(kept, 800, 2 * kLimit);
  EXPECT_THAT(Job(id).warnings(), testing::ElementsAre(testing::HasSubstr("nearly full")));

  store_->SetNearlyFull(false);
  Print(id, 800, 900);
  EXPECT_EQ(Read(id).size(), kept.size() + 100);
}

TEST_F(OutputTest, ALargePieceMakesRoomForItself) {
  const JobId id = Submit();
  Started(id);
  Print(id, 0, 300);
  Output(id, 0, std::string(2 * kLimit, 'x'));
  size_t kept = 0;
  for (const v1::LogChunk& chunk : Read(id)) kept += chunk.data().size();
  EXPECT_LE(kept, kLimit);
}

TEST_F(OutputTest, CountsTheRowsOfTinyPieces) {
  const JobId id = Submit();
  Started(id);
  internal::Event event;
  *event.mutable_output()->mutable_key() = LastStart().key();
  event.mutable_output()->set_data("x");
  for (int i = 0; i < 20'000; ++i) backend_.report(event);
  loop_->RunReady();
  EXPECT_LT(disk_.logs.size(), kLimit / 64);
}

TEST_F(OutputTest, EachTaskOfAnArrayHasItsOwnLimit) {
  const JobId array = Submit(R"("array": "0-1")");
  const auto starts = Sent(internal::Command::kStart);
  const JobId loud = starts.at(0).start().key().job();
  const JobId quiet = starts.at(1).start().key().job();
  Started(loud);
  Started(quiet);
  Print(loud, 0, 200);
  Output(quiet, 0, "in the middle");
  Print(loud, 200, 600);
  ExpectBothEnds(Read(array, R"(, "index": 0)"), 600, kLimit);
  EXPECT_EQ(Read(array, R"(, "index": 1)").at(0).data(), "in the middle");
}

TEST_F(OutputTest, AFloodIsLetInBitByBitAndAQuietJobDoesNotWaitBehindIt) {
  ASSERT_TRUE(Configure("{}"));
  const JobId loud = Submit();
  const JobId quiet = Submit();
  Started(loud);
  Started(quiet);
  constexpr size_t kPieces = 40;
  constexpr size_t kPieceBytes = size_t{512} << 10U;
  internal::Event event;
  event.mutable_output()->mutable_key()->set_job(loud);
  event.mutable_output()->set_data(std::string(kPieceBytes, 'x'));
  for (size_t i = 0; i < kPieces; ++i) {
    event.mutable_output()->set_cursor(std::to_string(i));
    backend_.report(event);
  }
  event.mutable_output()->mutable_key()->set_job(quiet);
  event.mutable_output()->set_data("hello");
  backend_.report(event);
  loop_->RunReady();

  const auto cursors = [this](JobId id) {
    std::vector<size_t> told;
    for (const internal::Command& command : Sent(internal::Command::kOutputSaved)) {
      const internal::OutputSaved& saved = command.output_saved();
      if (saved.key().job() == id) told.push_back(std::stoul(saved.cursor()));
    }
    return told;
  };
  EXPECT_EQ(cursors(quiet).size(), 1);
  EXPECT_EQ(cursors(loud).size(), OutputKeeper::kBytesPerTurn / kPieceBytes);
  store_->SetStalled(true);
  loop_->Advance(std::chrono::seconds(1));
  EXPECT_EQ(cursors(loud).size(), OutputKeeper::kBytesPerTurn / kPieceBytes);
  store_->SetStalled(false);
  loop_->Advance(std::chrono::seconds(1));
  EXPECT_EQ(cursors(loud).size(), kPieces);
  EXPECT_TRUE(std::ranges::is_sorted(cursors(loud)));
}

}  // namespace
}  // namespace berth::control
