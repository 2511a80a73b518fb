#pragma once

#include "store/database.h"

namespace berth::store {

// A statement that grows by conditions, and their parameters.
struct Conditions {
  void Require(std::string_view condition, Parameter value) {
    sql.append(" AND ").append(condition);
    parameters.push_back(value);
  }
  // An empty name is no condition.
  void RequireName(std::string_view column, std::string_view name) {
    if (!name.empty()) Require(fmt::format("{} = ?", column), name);
  }
  // `values` must not be empty.
  template <typename Values>
  void RequireOneOf(std::string_view column, const Values& values) {
    sql += fmt::format(" AND {} IN ({})", column, Placeholders(values.size()));
    parameters.insert(parameters.end(), values.begin(), values.end());
  }

  std::string sql;
  Parameters parameters;
};

}  // namespace berth::store
