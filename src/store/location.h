#pragma once

#include <string>

#include "base/result.h"

namespace berth::store {

// Where a database is: an SQLite file, or a PostgreSQL URL.
class Location {
 public:
  static Location OfFile(std::string path);
  // postgresql://[USER[:PASSWORD]@][HOST][:PORT][/NAME][?OPTIONS], as libpq reads it. A refusal
  // never quotes `url`.
  static Result<Location> OfUrl(const std::string& url);

  bool is_postgres() const { return !secret_url_.empty(); }
  // The file's path, or the URL with only its user, hosts, ports and name: safe to show.
  const std::string& name() const { return name_; }
  // For libpq alone.
  const std::string& secret_url() const { return secret_url_; }

 private:
  std::string name_;
  std::string secret_url_;
};

}  // namespace berth::store
