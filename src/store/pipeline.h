#pragma once

// One libpq connection in pipeline mode. Statements gather, and cost one round trip together.

#include <map>
#include <optional>

#include "store/database.h"

struct pg_conn;
struct pg_result;

namespace berth::store {

struct LibpqRelease {
  void operator()(pg_conn* connection) const;
  void operator()(pg_result* result) const;
};

// What one statement answered.
class Answer final : public Row {
 public:
  explicit Answer(pg_result* result = nullptr) : result_(result) {}

  Result<> VisitRows(const Database::Visit& visit);
  size_t rows() const;
  size_t bytes() const;

  int64_t Integer(int column) const override;
  double Real(int column) const override;
  std::string Bytes(int column) const override;

 private:
  std::string_view Value(int column) const;

  std::unique_ptr<pg_result, LibpqRelease> result_;
  int row_ = 0;
};

// After any failure it is of no more use. Its errors give only the cause.
class Pipeline {
 public:
  // Each wait for the server ends after `longest_silence`, if that is set.
  static Result<Pipeline> Connect(const std::string& url, const std::string& application,
                                  std::optional<std::chrono::seconds> longest_silence);

  // Does not wait.
  Result<> Add(std::string_view sql, std::span<const Parameter> parameters);
  // Waits for all that was added, and gives the answer to the last.
  Result<Answer> Finish();

  // Whether so much has been added that it is time to finish.
  bool IsFull() const;
  // A server speaks unasked when it closes a connection.
  bool WasClosed() const;

 private:
  Result<> AwaitServer();
  std::unexpected<Error> LastError() const;

  std::unique_ptr<pg_conn, LibpqRelease> connection_;
  std::optional<std::chrono::seconds> longest_silence_;
  // The names of the prepared statements, by their text.
  std::map<std::string, std::string, std::less<>> prepared_;
  size_t bytes_added_ = 0;
};

}  // namespace berth::store
