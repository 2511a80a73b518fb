#pragma once

// What SQLite and PostgreSQL have in common, so that each statement is written once.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/time.h"
#include "store/location.h"

namespace berth::store {

struct Blob {
  std::string_view bytes;
};

// A string_view is a name, for a TEXT column. It is stored as ToStoredName gives it.
using Parameter = std::variant<int64_t, double, std::string_view, Blob>;
using Parameters = std::vector<Parameter>;

inline int64_t Signed(uint64_t number) {
  return static_cast<int64_t>(std::min<uint64_t>(number, INT64_MAX));
}

inline int64_t Micros(Time time) { return time.time_since_epoch().count(); }

// PostgreSQL refuses NUL, broken UTF-8 and long index keys, and a batch that it refuses would be
// tried again for ever. So such a name is stored as its printable beginning and its digest.
bool IsStoredAsItIs(std::string_view name);
std::string ToStoredName(std::string_view name);

// "?, ?, ?".
std::string Placeholders(size_t count);

// Good until the next row. NULL reads as 0, or as empty.
class Row {
 public:
  virtual ~Row() = default;

  virtual int64_t Integer(int column) const = 0;
  virtual double Real(int column) const = 0;
  // Of text or of a blob.
  virtual std::string Bytes(int column) const = 0;
};

// How long a silent PostgreSQL server is waited for.
enum class Patience { kForLease, kUsual, kEndless };

// A statement that takes any number of items: `head`, then `item` for each, then `tail`.
struct ListStatement {
  std::string_view head;
  std::string_view item;
  std::string_view tail;
  std::string_view separator = ", ";
};

// One connection, for one thread at a time. Statements are prepared once and kept. A broken CHECK
// fails with kConflict, and whatever else the database refuses with kUnavailable.
class Database {
 public:
  // Returns whether to go on to the next row.
  using Visit = std::function<Result<bool>(const Row&)>;
  using Work = std::function<Result<>()>;

  explicit Database(Location location) : location_(std::move(location)) {}
  virtual ~Database() = default;

  // Each ? in `sql` takes the next parameter. In a transaction, a statement with no `visit` may be
  // sent together with later ones, and its failure is then theirs.
  Result<> Run(std::string_view sql, const Parameters& parameters = {}, const Visit& visit = {}) {
    return Execute(sql, parameters, visit);
  }
  // The first column: of the first row, or 0; and of every row.
  Result<int64_t> Integer(std::string_view sql, const Parameters& parameters = {});
  Result<std::vector<int64_t>> Integers(std::string_view sql, const Parameters& parameters);
  // `parameters` are those of all the items, which may take several statements.
  Result<> RunList(const ListStatement& list, std::span<const Parameter> parameters,
                   const Visit& visit = {});
  // Statements that end with semicolons and hold no others, with SQLite's names for types.
  Result<> Define(std::string_view script);
  // For more rows than memory holds. Only in a snapshot or a transaction.
  virtual Result<> Scan(const std::string& sql, const Visit& visit) = 0;

  // Stores all that `work` did or none of it; none if `work` fails.
  virtual Result<> Transact(const Work& work) = 0;
  // The reads in `work` all see the same commits.
  virtual Result<> InSnapshot(const Work& work) = 0;

  // 0 if Berth's tables have not been made.
  virtual Result<int64_t> SchemaVersion() = 0;
  virtual Result<> SetSchemaVersion(int64_t version) = 0;
  // Until the transaction ends, no other gets past this call.
  virtual Result<> LockSchema() = 0;
  // Ends other connections' transactions that have written to `table`, as far as it is allowed to.
  virtual Result<> EndWritersOf(std::string_view table) = 0;
  // An expression for the database's own time, in microseconds.
  virtual std::string_view clock() const = 0;

  const Location& location() const { return location_; }
  const std::string& name() const { return location_.name(); }

 private:
  virtual Result<> Execute(std::string_view sql, std::span<const Parameter> parameters,
                           const Visit& visit) = 0;

  Location location_;
};

// It connects when it is first used. A missing SQLite file is then made, for its owner alone.
std::unique_ptr<Database> MakeDatabase(const Location& location, Patience patience);
// The same, but a missing file is kNotFound.
Result<std::unique_ptr<Database>> FindDatabase(const Location& location, Patience patience);

}  // namespace berth::store
