#pragma once

#include <gmock/gmock.h>

#include "net/event_loop.h"
#include "store/database.h"
#include "store/open.h"

namespace berth::store {

enum class Kind { kSqlite, kPostgres };

// Gives each test an empty database of each kind in turn. One PostgreSQL server is started for all.
class StoreFixture : public testing::TestWithParam<Kind> {
 protected:
  void SetUp() override;
  void TearDown() override;

  bool on_postgres() const { return GetParam() == Kind::kPostgres; }
  Location NewDatabase(Kind kind);
  std::string NewPath();
  // Opens `store_` on `location_`, closing any earlier one first.
  void Open(Tenure tenure = {});
  std::unique_ptr<Database> Connect() const { return MakeDatabase(location_, Patience::kEndless); }
  static void RestartPostgres();

  template <typename T>
  Result<T> Await(const std::function<void(Callback<T>)>& ask) {
    std::optional<Result<T>> answer;
    ask([&](Result<T> result) {
      answer = std::move(result);
      loop_.Stop();
    });
    loop_.Run();
    return *answer;
  }

  Result<> Commit(const std::shared_ptr<const control::Batch>& batch);
  Result<> Commit(const control::Batch& batch);
  std::vector<control::JobRow> Jobs(const control::JobQuery& query);
  std::vector<control::JobId> Ids(const control::JobQuery& query);
  std::vector<v1::LogChunk> Chunks(const control::LogQuery& query);
  std::string Logs(const control::LogQuery& query);
  std::vector<control::UsageRow> Usage();
  std::vector<uint64_t> Audit(const control::AuditQuery& query);
  Result<control::UploadRow> Put(const control::UploadRow& part);
  Result<bool> ExpireOnce(const control::Expiry& expiry);

  net::EventLoop loop_;
  Location location_;
  std::unique_ptr<control::Store> store_;

 private:
  std::string folder_;
  int paths_ = 0;
};

inline Time Day(int day) { return Time(std::chrono::days(day)); }
// Of job 1.
control::LogRow Log(uint64_t sequence, uint32_t rank, const std::string& data);

// The value. A failure fails the test with its message.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// The message, or empty after a success.
template <typename T>
std::string Refusal(const Result<T>& result) {
  return result ? "" : result.error().message;
}

}  // namespace berth::store

#define BERTH_ON_BOTH_DATABASES(suite)                              \
  INSTANTIATE_TEST_SUITE_P(                                         \
      Both, suite, testing::Values(Kind::kSqlite, Kind::kPostgres), \
      [](const auto& test) { return test.param == Kind::kSqlite ? "Sqlite" : "Postgres"; })
