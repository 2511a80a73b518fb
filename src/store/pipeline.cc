#include "store/pipeline.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <bit>
#include <cerrno>
#include <deque>

#include "base/files.h"
#include "base/text.h"

namespace berth::store {
namespace {

// The numbers of PostgreSQL's built-in types, which never change.
constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr Oid kTextType = 25;
constexpr Oid kDoubleType = 701;
constexpr int kBinaryFormat = 1;
constexpr std::string_view kCheckViolation = "23514";

// What one round trip carries at most, and what a statement counts for besides its parameters.
constexpr size_t kBytesPerTrip = size_t{4} * 1024 * 1024;
constexpr size_t kStatementBytes = 1024;

// Parameters as libpq takes them.
struct Encoder {
  void operator()(int64_t value) { AddNumber(kBigintType, static_cast<uint64_t>(value)); }
  void operator()(double value) { AddNumber(kDoubleType, std::bit_cast<uint64_t>(value)); }
  void operator()(std::string_view name) {
    if (!IsStoredAsItIs(name)) name = kept.emplace_back(ToStoredName(name));
    Add(kTextType, name);
  }
  void operator()(Blob blob) { Add(kByteaType, blob.bytes); }

  void AddNumber(Oid type, uint64_t bits) {
    const auto bytes = std::bit_cast<std::array<char, sizeof bits>>(htobe64(bits));
    Add(type, kept.emplace_back(bytes.begin(), bytes.end()));
  }
  void Add(Oid type, std::string_view bytes) {
    types.push_back(type);
    // A null pointer would mean NULL.
    values.push_back(bytes.empty() ? "" : &bytes.front());
    lengths.push_back(static_cast<int>(bytes.size()));
  }

  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::deque<std::string> kept;
};

std::string NumberPlaceholders(std::string_view sql) {
  std::string text;
  int count = 0;
  for (const char letter : sql) {
    if (letter == '?') {
      text += fmt::format("${}", ++count);
    } else {
      text += letter;
    }
  }
  return text;
}

std::string OnOneLine(std::string_view message) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(Trim(message), '\n')) lines.emplace_back(Trim(line));
  return Printable(Join(lines, " "));
}

// Without the detail, which may quote rows.
std::unexpected<Error> FailureIn(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const bool broke_check = state != nullptr && state == kCheckViolation;
  return Fail(broke_check ? ErrorCode::kConflict : ErrorCode::kUnavailable, "{}",
              OnOneLine(message != nullptr ? message : PQresultErrorMessage(result)));
}

}  // namespace

void LibpqRelease::operator()(pg_conn* connection) const { PQfinish(connection); }

void LibpqRelease::operator()(pg_result* result) const { PQclear(result); }

Result<> Answer::VisitRows(const Database::Visit& visit) {
  for (row_ = 0; row_ < PQntuples(result_.get()); ++row_) {
    BERTH_ASSIGN(const bool go_on, visit(*this));
    if (!go_on) break;
  }
  return {};
}

size_t Answer::rows() const { return PQntuples(result_.get()); }

size_t Answer::bytes() const { return PQresultMemorySize(result_.get()); }

// Also for narrower integers that are not negative, and for booleans.
int64_t Answer::Integer(int column) const {
  uint64_t bits = 0;
  for (const char byte : Value(column)) bits = bits << 8U | static_cast<unsigned char>(byte);
  return static_cast<int64_t>(bits);
}

double Answer::Real(int column) const { return std::bit_cast<double>(Integer(column)); }

std::string Answer::Bytes(int column) const { return std::string(Value(column)); }

std::string_view Answer::Value(int column) const {
  return {PQgetvalue(result_.get(), row_, column),
          static_cast<size_t>(PQgetlength(result_.get(), row_, column))};
}

Result<Pipeline> Pipeline::Connect(const std::string& url, const std::string& application,
                                   std::optional<std::chrono::seconds> longest_silence) {
  using std::chrono::seconds;
  const std::string timeout =
      std::to_string(std::min(longest_silence.value_or(seconds::max()), seconds(5)).count());
  // The URL overrides what stands before it.
  const std::vector<std::pair<const char*, const char*>> options = {
      {"connect_timeout", timeout.c_str()},
      {"target_session_attrs", "read-write"},
      {"keepalives_idle", "30"},
      {"keepalives_interval", "10"},
      {"keepalives_count", "3"},
      {"dbname", url.c_str()},
      {"client_encoding", "UTF8"},
      {"application_name", application.c_str()},
      {nullptr, nullptr}};
  std::vector<const char*> keywords;
  std::vector<const char*> values;
  for (const auto& [keyword, value] : options) {
    keywords.push_back(keyword);
    values.push_back(value);
  }

  Pipeline pipeline;
  pipeline.longest_silence_ = longest_silence;
  PGconn* connection = PQconnectdbParams(keywords.data(), values.data(), /*expand_dbname=*/1);
  pipeline.connection_.reset(connection);
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0 ||
      PQenterPipelineMode(connection) == 0) {
    return pipeline.LastError();
  }
  PQsetNoticeProcessor(connection, [](void* /*unused*/, const char* /*notice*/) {}, nullptr);
  const char* encoding = PQparameterStatus(connection, "server_encoding");
  const std::string_view known = encoding == nullptr ? "unknown" : encoding;
  if (known != "UTF8" && known != "SQL_ASCII") {
    return Fail(ErrorCode::kRefused,
                "its encoding is {}: make a database with `createdb -E UTF8 -T template0`", known);
  }
  return pipeline;
}

Result<> Pipeline::Add(std::string_view sql, std::span<const Parameter> parameters) {
  Encoder encoder;
  for (const Parameter& parameter : parameters) std::visit(encoder, parameter);
  const int count = static_cast<int>(parameters.size());
  auto statement = prepared_.find(sql);
  if (statement == prepared_.end()) {
    statement = prepared_.emplace(sql, fmt::format("s{}", prepared_.size())).first;
    if (PQsendPrepare(connection_.get(), statement->second.c_str(), NumberPlaceholders(sql).c_str(),
                      count, encoder.types.data()) == 0) {
      return LastError();
    }
  }
  const std::vector<int> formats(parameters.size(), kBinaryFormat);
  if (PQsendQueryPrepared(connection_.get(), statement->second.c_str(), count,
                          encoder.values.data(), encoder.lengths.data(), formats.data(),
                          kBinaryFormat) == 0) {
    return LastError();
  }
  bytes_added_ += kStatementBytes;
  for (const int length : encoder.lengths) bytes_added_ += length;
  return {};
}

Result<Answer> Pipeline::Finish() {
  bytes_added_ = 0;
  if (PQpipelineSync(connection_.get()) == 0) return LastError();
  Answer last;
  while (PQstatus(connection_.get()) == CONNECTION_OK) {
    if (PQisBusy(connection_.get()) != 0) {
      BERTH_TRY(AwaitServer());
      continue;
    }
    // Null stands between two statements' results.
    PGresult* result = PQgetResult(connection_.get());
    if (result == nullptr) continue;
    Answer answer(result);
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_PIPELINE_SYNC) return last;
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) return FailureIn(result);
    last = std::move(answer);
  }
  return LastError();
}

bool Pipeline::IsFull() const { return bytes_added_ >= kBytesPerTrip; }

bool Pipeline::WasClosed() const {
  pollfd socket{PQsocket(connection_.get()), POLLIN, 0};
  return poll(&socket, 1, 0) > 0;
}

Result<> Pipeline::AwaitServer() {
  const int unsent = PQflush(connection_.get());
  if (unsent < 0) return LastError();
  // Flushing also reads.
  if (PQisBusy(connection_.get()) == 0) return {};
  pollfd socket{PQsocket(connection_.get()), POLLIN, 0};
  if (unsent > 0) socket.events |= POLLOUT;
  const int milliseconds =
      longest_silence_ ? static_cast<int>(longest_silence_->count()) * 1000 : -1;
  const int ready = poll(&socket, 1, milliseconds);
  if (ready < 0 && errno != EINTR) return SystemError("wait for it");
  if (ready == 0) {
    return Fail(ErrorCode::kUnavailable, "it has not answered for {}",
                FormatDuration(*longest_silence_));
  }
  if (PQconsumeInput(connection_.get()) == 0) return LastError();
  return {};
}

std::unexpected<Error> Pipeline::LastError() const {
  return Fail(ErrorCode::kUnavailable, "{}", OnOneLine(PQerrorMessage(connection_.get())));
}

}  // namespace berth::store
