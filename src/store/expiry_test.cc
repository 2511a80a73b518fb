#include "store/testing/store_fixture.h"

namespace berth::store {
namespace {

using control::Batch;
using control::JobId;
using testing::ElementsAre;

class ExpiryTest : public StoreFixture {
 protected:
  void SetUp() override {
    StoreFixture::SetUp();
    if (!IsSkipped() && !HasFailure()) Open();
  }

  // With three chunks of output, unless it is a task.
  void Add(JobId id, std::optional<int> ended, JobId array = 0, const std::string& upload = "") {
    Batch batch;
    batch.jobs.push_back({.id = id,
                          .owner = "ada",
                          .definition = "d",
                          .status = "s",
                          .array = array,
                          .index = static_cast<uint32_t>(id),
                          .upload = upload});
    if (ended) batch.jobs[0].ended = Day(*ended);
    for (int i = 1; i <= 3 && array == 0; ++i) batch.logs.emplace_back(id).chunk.set_sequence(i);
    Must(Commit(batch));
  }

  void Expire(int logs, int jobs, int uploads = 0) {
    while (Must(ExpireOnce({Day(logs), Day(jobs), Day(uploads)}))) {
    }
  }

  size_t CountChunks(JobId job) { return Chunks({.job = job}).size(); }

  uint64_t Send(const std::string& owner, uint64_t offset, const std::string& data) {
    return Must(Put({.owner = owner, .id = "u", .size = 4, .offset = offset, .data = data}))
        .received;
  }

  std::string Part(const std::string& owner, uint64_t offset) {
    const control::UploadRow key{.owner = owner, .id = "u", .offset = offset};
    return Await<control::UploadRow>([&](const auto& done) { store_->ReadUpload(key, done); })
        ->data;
  }
};
BERTH_ON_BOTH_DATABASES(ExpiryTest);

TEST_P(ExpiryTest, OutputGoesFirstThenTheRecordButNeverItsNumber) {
  Add(1, std::nullopt);
  Add(2, 20);
  Add(3, 10);
  Expire(15, 5);
  EXPECT_THAT(std::vector({CountChunks(1), CountChunks(2), CountChunks(3)}), ElementsAre(3, 3, 0));
  EXPECT_TRUE(Jobs({.highest_id = 3})[0].output_expired);
  Expire(15, 25);
  EXPECT_EQ(Jobs({.limit = 9}).size(), 1);
  EXPECT_EQ(CountChunks(2), 0);
  Open();
  EXPECT_EQ(store_->Load()->last_job, 3);
}

TEST_P(ExpiryTest, TasksStayAsLongAsTheirArrayHoweverManyTheyAre) {
  Add(1, 20);
  Batch tasks;
  for (JobId id = 2; id < 2500; ++id) {
    tasks.jobs.push_back({.id = id,
                          .definition = "d",
                          .status = "s",
                          .array = 1,
                          .index = static_cast<uint32_t>(id),
                          .ended = Day(1)});
    v1::LogChunk& chunk = tasks.logs.emplace_back(1).chunk;
    chunk.set_sequence(id + 2);
    chunk.set_index(id);
  }
  Must(Commit(tasks));
  Expire(10, 10);
  EXPECT_EQ(Jobs({.array = 1, .index = 7})[0].id, 7);
  EXPECT_EQ(Jobs({.limit = 9, .array = 0}).size(), 1);
  EXPECT_EQ(Chunks({.job = 1, .index = 7}).size(), 1);
  EXPECT_FALSE(Jobs({})[0].output_expired);
  Expire(30, 10);
  EXPECT_TRUE(Jobs({})[0].output_expired);
  Expire(30, 30);
  EXPECT_TRUE(Jobs({}).empty());
  EXPECT_EQ(CountChunks(1), 0);
}

TEST_P(ExpiryTest, AnUploadIsItsOwnersAndStaysWhileAJobMayNeedIt) {
  EXPECT_EQ(Send("ada", 0, "ab"), 2);
  EXPECT_EQ(Send("ada", 0, "xx"), 2);
  EXPECT_EQ(Send("ada", 3, "x"), 2);
  EXPECT_EQ(Send("ada", 2, "cd"), 4);
  EXPECT_EQ(Send("bob", 0, "e"), 1);
  Add(1, 10, 0, "u");
  Expire(5, 5, 5);
  EXPECT_EQ(Part("ada", 0) + Part("ada", 2), "abcd");
  EXPECT_EQ(Part("bob", 0), "");
  Expire(15, 5, 5);
  EXPECT_EQ(Part("ada", 0), "");
}

TEST_P(ExpiryTest, AuditRowsGoByNumberAndByAgeButNeverTheirNumbers) {
  Batch batch;
  for (int i = 1; i <= 2500; ++i) batch.audit.push_back({.time = Day(i)});
  Must(Commit(batch));
  while (Must(ExpireOnce({.audit_rows = 3}))) {
  }
  EXPECT_THAT(Audit({.limit = 9}), ElementsAre(2500, 2499, 2498));
  Must(ExpireOnce({.audit = Day(2500)}));
  EXPECT_THAT(Audit({.limit = 9}), ElementsAre(2500));
  Must(ExpireOnce({.audit = Day(2501)}));
  Open();
  Must(Commit({.audit = {{}}}));
  EXPECT_THAT(Audit({.limit = 9}), ElementsAre(2501));
}

}  // namespace
}  // namespace berth::store
