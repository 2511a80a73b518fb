#include "cli/invocation.h"

#include "base/text.h"
#include "cli/terminal.h"
#include "schema/json.h"

namespace berth::cli {

std::string Invocation::Get(const std::string& flag) const {
  return Has(flag) ? flags.at(flag).back() : "";
}

std::vector<std::string> Invocation::All(const std::string& flag) const {
  return Has(flag) ? flags.at(flag) : std::vector<std::string>();
}

Result<> Invocation::Fill(const std::string& flag, google::protobuf::Message& request,
                          const std::string& field) const {
  for (const std::string& value : All(flag)) {
    // The server takes empty for not given. So a script's unset variable would widen a list, or a
    // token to the caller's own name and the whole server.
    if (value.empty()) return Misuse("--{} is empty: give it a value, or leave it out", flag);
    if (auto filled = schema::FillField(field.empty() ? flag : field, value, request); !filled) {
      return Misuse("--{}: {}", flag, filled.error().message);
    }
  }
  return {};
}

Result<int> PrintJson(const google::protobuf::Message& message) {
  return Print(fmt::format("{}\n", Trim(schema::ToJson(message, true))));
}

}  // namespace berth::cli
