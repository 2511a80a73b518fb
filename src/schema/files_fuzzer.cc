// Any bytes, read as a job file, a config file and a REST body, are taken or refused with a reason.

#include "base/check.h"
#include "schema/config_rules.h"
#include "schema/document.h"
#include "schema/job_rules.h"
#include "schema/json.h"

namespace berth::schema {
namespace {

// What is taken must also survive being stored and read back.
void CheckAsJob(const v1::JobSpec& spec) {
  const Result<CheckedJob> checked = CheckJob(spec);
  if (!checked) return BERTH_CHECK(!checked.error().message.empty());
  v1::JobSpec stored;
  BERTH_CHECK(stored.ParseFromString(checked->spec.SerializeAsString()));
  BERTH_CHECK(CheckJob(stored).has_value());
}

void Read(const std::string& bytes) {
  if (v1::JobSpec body; FillFromJson(bytes, body)) CheckAsJob(body);
  const auto documents = Document::Parse("fuzzed", bytes);
  if (!documents) return;
  for (const Document& document : *documents) {
    if (v1::JobSpec job; document.Fill(job)) CheckAsJob(job);
    if (v1::Config config; document.Fill(config)) {
      const Result<> checked = CheckConfig(config);
      BERTH_CHECK(checked || !document.Locate(checked.error()).message.empty());
    }
  }
}

}  // namespace
}  // namespace berth::schema

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::schema::Read(std::string(data, data + size));
  return 0;
}
