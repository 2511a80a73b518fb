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
    if (auto filled = schema::FillField(field.empty() ? flag : field, value, request); !filled) {
      return Misuse("--{}: {}", flag, filled.error().message);
    }
  }
  return {};
}

Result<std::vector<uint64_t>> Invocation::JobIds() const {
  std::vector<uint64_t> ids;
  for (const std::string& operand : operands) {
    const auto id = ParseNumber<uint64_t>(Trim(operand));
    if (!id) return Misuse("\"{}\" is not a job's number: `berth ls` shows them", operand);
    ids.push_back(*id);
  }
  return ids;
}

Result<int> PrintJson(const google::protobuf::Message& message) {
  return Print(fmt::format("{}\n", Trim(schema::ToJson(message, true))));
}

}  // namespace berth::cli
