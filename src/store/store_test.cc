#include <random>

#include "control/testing/memory_store.h"
#include "store/testing/store_fixture.h"

namespace berth::store {
namespace {

using control::Batch;
using control::JobId;
using control::JobRow;
using testing::ElementsAre;

class StoreTest : public StoreFixture {
 protected:
  void SetUp() override {
    StoreFixture::SetUp();
    if (!IsSkipped() && !HasFailure()) Open();
  }
};
BERTH_ON_BOTH_DATABASES(StoreTest);

TEST_P(StoreTest, KeepsWhatWasCommittedAcrossReopening) {
  Must(Commit({.jobs = {{7, v1::Job::queued, "ada", "q", std::string("d\0d", 3), "first"}},
               .settings = {{"kept", ""}, {"dropped", "x"}}}));
  Must(Commit({.jobs = {{.id = 7, .state = v1::Job::running, .status = "second"}},
               .settings = {{"dropped", std::nullopt}}}));
  Open();
  const control::StoredState state = store_->Load().value();
  EXPECT_EQ(state.last_job, 7);
  EXPECT_THAT(state.settings, ElementsAre(testing::Pair("kept", "")));
  const JobRow job = Jobs({}).at(0);
  EXPECT_EQ(std::tie(job.state, job.owner, job.definition, job.status),
            std::tuple(v1::Job::running, "ada", std::string("d\0d", 3), "second"));
}

TEST_P(StoreTest, StoresNothingOfABatchThatFails) {
  EXPECT_FALSE(Commit({.jobs = {{1, v1::Job::queued, "ada", "q", "d", "s"}},
                       .logs = {Log(1, 0, "a"), Log(1, 0, "the same sequence again")}}));
  EXPECT_THAT(Ids({}), ElementsAre());
  EXPECT_TRUE(Commit({.logs = {Log(1, 0, "a")}}));
}

TEST_P(StoreTest, FiltersAndPagesJobsNewestFirst) {
  Must(Commit({.jobs = {{1, v1::Job::failed, "ada", "q", "d", "s"},
                        {2, v1::Job::queued, "bo", "q", "d", "s"},
                        {3, v1::Job::running, "ada", "it's", "d", "s"},
                        {4, v1::Job::queued, "ada", "q", "d", "s"}}}));
  EXPECT_THAT(Ids({.limit = 3}), ElementsAre(4, 3, 2));
  EXPECT_THAT(Ids({.highest_id = 2, .limit = 9}), ElementsAre(2, 1));
  EXPECT_THAT(Ids({.states = {v1::Job::running, v1::Job::queued, v1::Job::queued}, .limit = 9}),
              ElementsAre(4, 3, 2));
  EXPECT_THAT(Ids({.states = {v1::Job::queued}, .owner = "ada", .limit = 9}), ElementsAre(4));
  EXPECT_THAT(Ids({.queue = "it's", .limit = 9}), ElementsAre(3));
}

TEST_P(StoreTest, ReadsLogsInPiecesAndFromEitherEnd) {
  Must(Commit({.logs = {Log(1, 0, "a"), Log(2, 1, "b"), Log(3, 0, "c"), Log(4, 0, "d")}}));
  EXPECT_EQ(Logs({.job = 1}), "abcd");
  EXPECT_EQ(Logs({.job = 1, .rank = 0, .after = 1}), "cd");
  EXPECT_EQ(Logs({.job = 1, .byte_limit = 2}), "ab");
  EXPECT_EQ(Logs({.job = 1, .byte_limit = 2, .backwards = true}), "dc");
  EXPECT_EQ(Logs({.job = 2}), "");
}

TEST_P(StoreTest, AddsUsageUp) {
  const std::chrono::sys_days day(std::chrono::days(20000));
  Must(Commit({.usage = {{day, "q", "ada", 1, 10},
                         {day, "q", "ada", 2, 20},
                         {day + std::chrono::days(1), "q", "ada", 4, 40}}}));
  const auto rows = Await<std::vector<control::UsageRow>>(
      [&](const auto& done) { store_->ReadUsage(day, day, done); });
  ASSERT_EQ(rows->size(), 1);
  EXPECT_EQ(rows->front().gpu_seconds, 3);
  EXPECT_EQ(rows->front().cpu_seconds, 30);
}

TEST_P(StoreTest, KeepsOnlyTheLatestEvents) {
  constexpr uint64_t kWritten = control::Store::kEventsKept + 2000;
  Batch batch;
  for (uint64_t i = 1; i <= kWritten; ++i) batch.events.emplace_back().set_sequence(i);
  Must(Commit(batch));
  const auto oldest =
      Await<std::vector<v1::Event>>([&](const auto& done) { store_->ReadEvents(0, 1, done); });
  EXPECT_EQ(oldest->at(0).sequence(), 2001);
  EXPECT_EQ(store_->Load()->last_event, kWritten);
}

TEST_P(StoreTest, StoresNothingTwiceWhenACommitIsRepeated) {
  Batch batch{.logs = {Log(1, 0, "a")}, .usage = {{{}, "q", "ada", 1, 10}}, .audit = {{}}};
  batch.events.emplace_back().set_sequence(1);
  const auto same = std::make_shared<const Batch>(batch);
  Must(Commit(same));
  Must(Commit(same));
  Must(Commit({.usage = batch.usage, .audit = {{}}}));
  EXPECT_EQ(Usage().at(0).gpu_seconds, 2);
  EXPECT_THAT(Audit({.limit = 9}), ElementsAre(2, 1));
}

TEST_P(StoreTest, KeepsTheLastOfAJobsRowsInOneBatch) {
  Must(Commit({.jobs = {{1, v1::Job::queued, "ada", "q", "old", "a"},
                        {1, v1::Job::held, "ada", "other", "new", "b"},
                        {.id = 1, .state = v1::Job::running, .status = "c"}}}));
  const JobRow job = Jobs({}).at(0);
  EXPECT_EQ(std::tie(job.state, job.queue, job.definition, job.status),
            std::tuple(v1::Job::running, "other", "new", "c"));
}

TEST_P(StoreTest, TakesAnyBytesAsNamesAndKeepsThemApart) {
  std::mt19937 random(1);  // NOLINT(*-msc*, bugprone-random-generator-seed)
  std::string long_name;
  while (long_name.size() < 20'000) long_name += std::to_string(random());
  const std::vector<std::string> names = {"a",
                                          std::string("a\0b", 3),
                                          std::string("a\0c", 3),
                                          "a\xff",
                                          "a\xfe",
                                          "'; DROP TABLE jobs; -- ? $1",
                                          long_name,
                                          long_name + "x"};
  Batch batch;
  for (const std::string& name : names) {
    const JobId id = batch.jobs.size() + 1;
    batch.jobs.push_back({id, v1::Job::queued, name, name, "d", "s"});
    batch.usage.push_back({{}, name, name, 1, 1});
    batch.submissions.push_back({name, "key"});
    batch.audit.push_back({.user = name});
    batch.settings[name] = name;
  }
  Must(Commit(batch));
  const control::StoredState state = Must(store_->Load());
  EXPECT_EQ(Usage().size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_THAT(Ids({.owner = names[i], .queue = names[i], .limit = 9}), ElementsAre(i + 1));
    EXPECT_THAT(Audit({.user = names[i], .limit = 9}), ElementsAre(i + 1));
    EXPECT_EQ(state.settings.at(names[i]), names[i]);
  }
}

TEST_P(StoreTest, AnswersEachOfManyLookUpsOfSubmissions) {
  Batch batch;
  for (int i = 0; i < 300; i += 2) {
    batch.submissions.push_back({"ada", std::to_string(i)});
    batch.submissions.back().record.set_first_job(i);
  }
  Must(Commit(batch));
  int answers = 0;
  for (int i = 0; i < 300; ++i) {
    store_->ReadSubmission("ada", std::to_string(i), [&, i](const auto& found) {
      EXPECT_EQ(Must(found) ? static_cast<int>((*found)->first_job()) : -1, i % 2 == 0 ? i : -1);
      if (++answers == 300) loop_.Stop();
    });
  }
  loop_.Run();
}

TEST_P(StoreTest, ReadsManyChunksWholeFromEitherEnd) {
  Batch batch;
  std::string all;
  for (int i = 1; i <= 3000; ++i) {
    all += batch.logs.emplace_back(Log(i, 0, {static_cast<char>(i)})).chunk.data();
  }
  Must(Commit(batch));
  EXPECT_EQ(Logs({.job = 1}), all);
  EXPECT_EQ(Logs({.job = 1, .byte_limit = 2000, .backwards = true}),
            std::string(all.rbegin(), all.rbegin() + 2000));
}

TEST_P(StoreTest, PutsANoticeThatEveryReaderSeesInPlaceOfACut) {
  Batch batch{
      .logs = {Log(1, 0, "a"), Log(2, 1, "b"), Log(3, 0, "c"), Log(4, 0, "d"), Log(5, 1, "e")},
      .log_cuts = {{.job = 1, .after = 1}}};
  batch.logs[2].chunk.set_index(7);
  batch.log_cuts[0].notice.set_sequence(4);
  batch.log_cuts[0].notice.set_data("-");
  Must(Commit(batch));
  EXPECT_EQ(Logs({.job = 1}), "ac-e");
  EXPECT_EQ(Logs({.job = 1, .role = "main", .rank = 1}), "-e");
  EXPECT_EQ(Logs({.job = 1, .index = 7}), "c");
}

// The two tests below compare with MemoryStore, which only filters a list.

TEST_P(StoreTest, FindsTheSameJobsAsAPlainSearch) {
  std::mt19937 random(1);  // NOLINT(*-msc*, bugprone-random-generator-seed)
  const auto pick = [&](auto... options) {
    return std::array{options...}[random() % sizeof...(options)];
  };
  const auto state = [&] { return pick(v1::Job::queued, v1::Job::running, v1::Job::failed); };
  auto batch = std::make_shared<Batch>();
  for (JobId id = 1; id <= 2500; ++id) {
    batch->jobs.push_back({id, state(), pick("ada", "bo"), pick("p", "q", "r"), "d", "s",
                           pick(0U, 0U, 1U, 2U), pick(1U, 2U)});
  }
  control::MemoryStore::Disk disk;
  control::MemoryStore model(loop_, disk);
  Must(Await<void>([&](const auto& done) { model.Commit(batch, done); }));
  Must(Commit(batch));
  const auto scan = [](control::Store& store, const control::JobQuery& query) {
    std::vector<JobId> ids;
    Must(store.ScanJobs(query, [&](const JobRow& row) -> Result<> {
      ids.push_back(row.id);
      return {};
    }));
    return ids;
  };

  EXPECT_EQ(scan(*store_, {.limit = SIZE_MAX}), scan(model, {.limit = SIZE_MAX}));
  for (int round = 0; round < 200; ++round) {
    control::JobQuery query{.highest_id = pick(JobId{1000}, JobId{INT64_MAX}),
                            .owner = pick("", "ada"),
                            .queue = pick("", "", "q"),
                            .limit = pick(1U, 40U)};
    while (pick(true, false)) query.states.push_back(state());
    if (pick(true, true, false)) query.array = pick(0U, 0U, 2U);
    if (query.array.value_or(0) > 0 && pick(true, false)) query.index = 1;
    if (pick(true, false)) query.queues.emplace();
    while (query.queues && pick(true, true, false)) query.queues->emplace_back(pick("p", "q", "x"));
    ASSERT_EQ(Ids(query), scan(model, query)) << "in round " << round;
  }
}

TEST_P(StoreTest, FindsTheSameAuditRowsAsAPlainSearch) {
  std::mt19937 random(1);  // NOLINT(*-msc*, bugprone-random-generator-seed)
  const auto pick = [&](auto... options) {
    return std::array{options...}[random() % sizeof...(options)];
  };
  auto batch = std::make_shared<Batch>();
  for (int i = 0; i < 300; ++i) {
    const JobId job = pick(0U, 3U, 5U);
    batch->audit.push_back({0, Day(pick(1, 2, 3)), pick("ada", "bo"), pick("Submit", "Cancel"),
                            pick("ok", "denied"), pick("", "p", "q"), job, job + pick(0U, 1U)});
  }
  control::MemoryStore::Disk disk;
  control::MemoryStore model(loop_, disk);
  Must(Await<void>([&](const auto& done) { model.Commit(batch, done); }));
  Must(Commit(batch));
  for (int round = 0; round < 100; ++round) {
    control::AuditQuery query{.highest_sequence = pick(200U, 999U),
                              .user = pick("", "ada"),
                              .method = pick("", "Cancel"),
                              .outcome = pick("", "", "ok"),
                              .failures_only = pick(true, false, false),
                              .job = pick(0U, 4U),
                              .limit = 20};
    if (pick(true, false)) query.since = Day(2);
    if (pick(true, false)) query.until = Day(3);
    if (pick(true, false)) query.queues.emplace(pick(0U, 1U), "q");
    std::vector<uint64_t> expected;
    for (const auto& row : Must(Await<std::vector<control::AuditRow>>(
             [&](const auto& done) { model.ReadAudit(query, done); }))) {
      expected.push_back(row.sequence);
    }
    ASSERT_EQ(Audit(query), expected) << "in round " << round;
  }
}

}  // namespace
}  // namespace berth::store
