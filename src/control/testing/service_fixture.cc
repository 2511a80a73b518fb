#include "control/testing/service_fixture.h"

#include <google/protobuf/text_format.h>

#include "schema/config_rules.h"

namespace berth::control {

void ServiceTest::Restart(bool report_nodes) {
  using namespace std::chrono_literals;
  const Time now = loop_ ? loop_->Now() : std::chrono::sys_days(2026y / 3 / 1) + 12h;
  service_.reset();
  loop_ = std::make_unique<ManualLoop>(now);
  store_ = std::make_unique<MemoryStore>(*loop_, disk_);
  backend_.commands.clear();
  service_ = Service::Open(*loop_, *store_, backend_, *store_->Load(), config_, options_).value();
  if (!report_nodes) return;
  AddNode("a");
  AddNode("b");
  Report("health {}");
}

Result<> ServiceTest::Configure(std::string_view json) {
  const auto config = FromJson<v1::Config>(json);
  BERTH_TRY(schema::CheckConfig(config));
  BERTH_TRY(service_->Configure(config));
  config_ = config;
  loop_->RunReady();
  return {};
}

v1::SubmitJobRequest ServiceTest::Submission(std::string_view fields) {
  const bool has_command = fields.contains("\"command\"");
  return FromJson<v1::SubmitJobRequest>(fmt::format(R"({{"job": {{{}{}{}}}}})", fields,
                                                    fields.empty() || has_command ? "" : ",",
                                                    has_command ? "" : R"("command": ["work"])"));
}

Result<v1::SubmitJobResponse> ServiceTest::TrySubmit(std::string_view fields) {
  return Ask(&Service::SubmitJob, Submission(fields))->value();
}

JobId ServiceTest::Submit(std::string_view fields) {
  const Result<v1::SubmitJobResponse> response = TrySubmit(fields);
  EXPECT_TRUE(response) << response.error().message;
  return response.value().job().id();
}

v1::Job ServiceTest::Job(JobId id) {
  return Call(&Service::GetJob, fmt::format(R"({{"id": {}}})", id)).value();
}

v1::Explanation ServiceTest::Why(JobId id) {
  return Call(&Service::ExplainJob, fmt::format(R"({{"id": {}}})", id)).value();
}

void ServiceTest::Report(const std::string& text) {
  internal::Event event;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &event)) << text;
  backend_.report(event);
  loop_->RunReady();
}

void ServiceTest::AddNode(const std::string& name, const std::string& more) {
  std::string gpus;
  for (int i = 0; i < 8; ++i) gpus += R"( gpus: "NVIDIA-H100-80GB")";
  Report(fmt::format(R"(node {{ name: "{}" resources {{ key: "cpu" value: 64000 }}
                                resources {{ key: "memory" value: {} }} {} {} }})",
                     name, int64_t{512} << 30, gpus, more));
}

void ServiceTest::Started(JobId id, int replica) {
  Report(fmt::format("started {{ {} }}", ReplicaFields(id, replica)));
}

void ServiceTest::Output(JobId id, int replica, const std::string& data) {
  Report(fmt::format(R"(output {{ {0} data: "{1}" cursor: "after {1}" }})",
                     ReplicaFields(id, replica), data));
}

void ServiceTest::Ended(JobId id, int replica, const std::string& fields) {
  Report(fmt::format("ended {{ {} {} }}", ReplicaFields(id, replica), fields));
}

std::vector<internal::Command> ServiceTest::Sent(internal::Command::KindCase kind) const {
  std::vector<internal::Command> commands = backend_.commands;
  std::erase_if(commands, [kind](const auto& command) { return command.kind_case() != kind; });
  return commands;
}

std::string ServiceTest::ReplicaFields(JobId id, int replica) const {
  std::optional<uint32_t> attempt;
  for (const internal::Command& command : Sent(internal::Command::kStart)) {
    if (command.start().key().job() == id) attempt = command.start().key().attempt();
  }
  EXPECT_TRUE(attempt) << "job " << id << " was never started";
  return fmt::format("key {{ job: {} attempt: {} }} replica: {}", id, attempt.value_or(0), replica);
}

}  // namespace berth::control
