#pragma once

// Which of the servers that share a database may write to it.

#include <cstdint>
#include <memory>
#include <string>

#include "base/time.h"
#include "store/location.h"

namespace berth::store {

class Database;

struct Lease {
  // Rises each time the lease is taken. 0 until then.
  int64_t epoch = 0;
  // Of whoever took it last, even if it has run out.
  std::string holder;
  // Any bytes: where the holder can be reached.
  std::string addresses;
  // On the database's clock. Zero once it has run out or has been released.
  Duration remaining{};
};

// One connection, for one thread at a time. Every call blocks, for a few seconds at most. After a
// failure with kUnavailable the next call connects afresh. Any other failure is lasting, such as
// kRefused for a database from a newer Berth.
class Leadership {
 public:
  // Connects only when it is first used.
  explicit Leadership(const Location& location);
  ~Leadership();

  Result<Lease> Read();
  // Takes the lease for `term` if it has run out, and answers with the lease as it then is: it is
  // the caller's if `holder` matches, which must therefore differ for each process. One that the
  // caller holds already is renewed, so a call whose answer was lost can be repeated.
  //
  // Once it is taken, no store of an earlier epoch can write, and their open transactions are over.
  Result<Lease> Acquire(const std::string& holder, const std::string& addresses, Duration term);
  // False if it has been taken since, or released. One that has merely run out is renewed.
  Result<bool> Renew(int64_t epoch, const std::string& addresses, Duration term);
  // Lets the next Acquire succeed at once. Does nothing if the lease has been taken since.
  Result<> Release(int64_t epoch);

 private:
  std::unique_ptr<Database> database_;
};

}  // namespace berth::store
