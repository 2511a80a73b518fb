#include "store/location.h"

#include <libpq-fe.h>

#include <map>
#include <memory>

#include "base/text.h"

namespace berth::store {

Location Location::OfFile(std::string path) {
  Location location;
  location.name_ = std::move(path);
  return location;
}

Result<Location> Location::OfUrl(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://")) {
    return Invalid("the database's URL must look like postgresql://USER@HOST:5432/NAME");
  }
  // libpq's own complaint would quote the URL.
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  std::map<std::string, std::string> parts;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  // A raw @ or / in a password leaves pieces of it in the parts that are shown.
  if (!options || parts["host"].contains('@') || parts["dbname"].contains('@') ||
      parts["port"].find_first_not_of("0123456789,") != std::string::npos) {
    return Invalid(
        "cannot read the database's URL: check its port and its options, and write @, / and % in "
        "a password as %40, %2F and %25");
  }

  Location location;
  location.secret_url_ = url;
  location.name_ = Printable(
      fmt::format("postgresql://{}{}{}{}{}/{}", parts["user"], parts["user"].empty() ? "" : "@",
                  parts["host"], parts["port"].empty() ? "" : ":", parts["port"], parts["dbname"]));
  return location;
}

}  // namespace berth::store
