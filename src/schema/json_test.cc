#include "schema/json.h"

#include <gmock/gmock.h>

#include "berth/v1/api.pb.h"

namespace berth::schema {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Json, AJobSurvivesPrintingAndReading) {
  v1::Job job;
  job.set_id(uint64_t{1} << 60U);
  job.set_state(v1::Job::failed);
  job.mutable_submit_time()->set_seconds(1'700'000'000);
  job.mutable_totals()->set_memory_bytes(1e18);
  (*job.mutable_spec()->add_roles()->mutable_env())["A"] = "<\"😀\n";
  v1::Job read;
  ASSERT_TRUE(FillFromJson(ToJson(job), read));
  EXPECT_EQ(read.DebugString(), job.DebugString());
}

TEST(Json, NumbersKeepTheirMeaning) {
  v1::JobSpec job;
  ASSERT_TRUE(FillFromJson(R"({"cpu": 25e-2, "replicas": 4.0, "args": [1.10, true]})", job));
  EXPECT_EQ(job.cpu(), "0.25");
  EXPECT_EQ(job.replicas(), 4);
  EXPECT_THAT(job.args(), ElementsAre("1.10", "true"));
}

TEST(Json, RefusesWhatItCannotReadWhole) {
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {"", "empty"},
           {"{\n \"cpu\": }", "line 2, column 9"},
           {"{} {}", "not valid JSON"},
           {"null", "found nothing"},
           {R"({"cpu": 1, "cpu": 2})", "given twice"},
           {std::string(1000, '['), "too deep"},
       }) {
    v1::JobSpec job;
    const auto filled = FillFromJson(text, job);
    ASSERT_FALSE(filled) << text;
    EXPECT_THAT(filled.error().message, HasSubstr(error));
  }
}

TEST(FillField, AppendsToListsAndReachesIntoMessages) {
  v1::ListJobsRequest list;
  ASSERT_TRUE(FillField("state", "queued,HELD", list) && FillField("state", "failed", list));
  EXPECT_THAT(list.state(), ElementsAre(v1::Job::queued, v1::Job::held, v1::Job::failed));
  EXPECT_EQ(FillField("page_size", "many", list).error().field, "pageSize");

  v1::JobSpec job;
  ASSERT_TRUE(FillField("topology.required", "rack", job) && FillField("env.a.b", "c", job));
  EXPECT_EQ(job.topology().required(), "rack");
  EXPECT_EQ(job.env().at("a.b"), "c");
}

}  // namespace
}  // namespace berth::schema
