#include "store/testing/store_fixture.h"

#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/process.h"

namespace berth::store {
namespace {

std::string MakeScratchFolder() {
  std::string folder = testing::TempDir() + "berth-store-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  return folder;
}

class PostgresServer {
 public:
  static PostgresServer& Shared() {
    static PostgresServer server;
    return server;
  }

  ~PostgresServer() {
    Stop(SIGQUIT);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  // False if it does not come up.
  bool BeRunning() {
    if (pid_ != 0) return true;
    // It ends with this process, however that ends.
    pid_ = Must(Spawn({{"setpriv", "--pdeathsig", "QUIT", BERTH_POSTGRES_SCRIPT, folder_, "-F"}}));
    while (!Administer("SELECT 1")) {
      if (waitpid(pid_, nullptr, WNOHANG) != 0) {
        pid_ = 0;
        return false;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (databases_ == 0) Must(Administer("CREATE ROLE berth LOGIN PASSWORD 'open-sesame'"));
    return true;
  }

  void Stop(int signal) {
    if (pid_ == 0) return;
    kill(pid_, signal);
    waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

  Location NewDatabase() {
    const std::string name = fmt::format("berth{}", ++databases_);
    Must(Administer(fmt::format("CREATE DATABASE {} OWNER berth", name)));
    return Find("berth:open-sesame", name);
  }

 private:
  Location Find(const std::string& user, const std::string& name) const {
    return Must(
        Location::OfUrl(fmt::format("postgresql://{}@/{}?host={}&port=5432", user, name, folder_)));
  }

  Result<> Administer(const std::string& sql) const {
    return MakeDatabase(Find("admin", "postgres"), Patience::kEndless)->Run(sql);
  }

  const std::string folder_ = MakeScratchFolder();
  pid_t pid_ = 0;
  int databases_ = 0;
};

}  // namespace

void StoreFixture::SetUp() {
  folder_ = MakeScratchFolder();
  if (on_postgres() && !PostgresServer::Shared().BeRunning()) {
    const char* ci = std::getenv("CI");
    ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << "PostgreSQL does not start";
    GTEST_SKIP() << "PostgreSQL does not start: try " << BERTH_POSTGRES_SCRIPT;
  }
  location_ = NewDatabase(GetParam());
}

void StoreFixture::TearDown() {
  store_.reset();
  std::filesystem::remove_all(folder_);
}

Location StoreFixture::NewDatabase(Kind kind) {
  return kind == Kind::kSqlite ? Location::OfFile(NewPath())
                               : PostgresServer::Shared().NewDatabase();
}

std::string StoreFixture::NewPath() { return fmt::format("{}/{}.db", folder_, ++paths_); }

void StoreFixture::Open(Tenure tenure) {
  store_.reset();
  store_ = Must(OpenStore(loop_, location_, std::move(tenure)));
}

void StoreFixture::RestartPostgres() {
  PostgresServer::Shared().Stop(SIGINT);
  ASSERT_TRUE(PostgresServer::Shared().BeRunning());
}

Result<> StoreFixture::Commit(const std::shared_ptr<const control::Batch>& batch) {
  return Await<void>([&](const auto& done) { store_->Commit(batch, done); });
}

Result<> StoreFixture::Commit(const control::Batch& batch) {
  return Commit(std::make_shared<const control::Batch>(batch));
}

std::vector<control::JobRow> StoreFixture::Jobs(const control::JobQuery& query) {
  return Must(Await<std::vector<control::JobRow>>(
      [&](const auto& done) { store_->ReadJobs(query, done); }));
}

std::vector<control::JobId> StoreFixture::Ids(const control::JobQuery& query) {
  std::vector<control::JobId> ids;
  for (const control::JobRow& row : Jobs(query)) ids.push_back(row.id);
  return ids;
}

std::vector<v1::LogChunk> StoreFixture::Chunks(const control::LogQuery& query) {
  return Must(
      Await<std::vector<v1::LogChunk>>([&](const auto& done) { store_->ReadLogs(query, done); }));
}

std::string StoreFixture::Logs(const control::LogQuery& query) {
  std::string text;
  for (const v1::LogChunk& chunk : Chunks(query)) text += chunk.data();
  return text;
}

std::vector<control::UsageRow> StoreFixture::Usage() {
  return Must(Await<std::vector<control::UsageRow>>([&](const auto& done) {
    store_->ReadUsage({}, std::chrono::sys_days(std::chrono::days(100'000)), done);
  }));
}

std::vector<uint64_t> StoreFixture::Audit(const control::AuditQuery& query) {
  std::vector<uint64_t> sequences;
  for (const control::AuditRow& row : Must(Await<std::vector<control::AuditRow>>(
           [&](const auto& done) { store_->ReadAudit(query, done); }))) {
    sequences.push_back(row.sequence);
  }
  return sequences;
}

Result<control::UploadRow> StoreFixture::Put(const control::UploadRow& part) {
  return Await<control::UploadRow>(
      [&](const auto& done) { store_->PutUpload(part, Day(1), done); });
}

Result<bool> StoreFixture::ExpireOnce(const control::Expiry& expiry) {
  return Await<bool>([&](const auto& done) { store_->Expire(expiry, done); });
}

control::LogRow Log(uint64_t sequence, uint32_t rank, const std::string& data) {
  control::LogRow row{.job = 1};
  row.chunk.set_sequence(sequence);
  row.chunk.set_role("main");
  row.chunk.set_rank(rank);
  row.chunk.set_data(data);
  return row;
}

}  // namespace berth::store
