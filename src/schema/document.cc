#include "schema/document.h"

#include "base/text.h"
#include "schema/fill.h"
#include "schema/yaml.h"

namespace berth::schema {

Result<std::vector<Document>> Document::Parse(const std::string& name, std::string bytes) {
  BERTH_ASSIGN(std::vector<Value> roots, ParseYaml(name, std::move(bytes)));
  std::vector<Document> documents;
  documents.reserve(roots.size());
  for (Value& root : roots) documents.push_back(Document(name, std::move(root)));
  return documents;
}

Result<> Document::Fill(google::protobuf::Message& message) const {
  if (auto filled = FillMessage(root_, message); !filled) {
    return std::unexpected(Locate(std::move(filled).error()));
  }
  return {};
}

Error Document::Locate(Error error) const {
  return {error.code,
          fmt::format("{}:{}: {}{}{}", name_, LineOf(root_, error.field), Printable(error.field),
                      error.field.empty() ? "" : ": ", error.message)};
}

}  // namespace berth::schema
