#pragma once

// Job and config files.

#include <google/protobuf/message.h>

#include <string>
#include <vector>

#include "base/result.h"
#include "schema/value.h"

namespace berth::schema {

// One document of a YAML or JSON file. It knows the line of each field.
class Document {
 public:
  // Those that are not empty. `name` stands for the file in errors.
  static Result<std::vector<Document>> Parse(const std::string& name, std::string bytes);

  // An error is located.
  Result<> Fill(google::protobuf::Message& message) const;

  // Moves the error's field into its message, as in "job.yaml:7: roles[1].memory: ...".
  Error Locate(Error error) const;

 private:
  Document(std::string name, Value root) : name_(std::move(name)), root_(std::move(root)) {}

  std::string name_;
  Value root_;
};

}  // namespace berth::schema
