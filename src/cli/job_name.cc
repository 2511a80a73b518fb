#include "cli/job_name.h"

#include "base/text.h"
#include "schema/timestamps.h"

namespace berth::cli {
namespace {

Result<v1::JobIndicesRequest> Parse(const Invocation& invocation, const std::string& operand) {
  const std::string_view text = Trim(operand);
  const size_t mark = text.find('_');
  const auto id = ParseNumber<uint64_t>(text.substr(0, mark));
  if (!id) return Misuse("\"{}\" is not a job's number: `berth ls` shows them", operand);
  v1::JobIndicesRequest request;
  request.set_id(*id);
  if (mark == std::string_view::npos && !invocation.Has("index")) return request;
  if (mark != std::string_view::npos && invocation.Has("index")) {
    return Misuse("{} has an index already: leave out --index", operand);
  }
  std::string index = invocation.Has("index") ? Join(invocation.All("index"), ",")
                                              : std::string(text.substr(mark + 1));
  if (index.starts_with('[') && index.ends_with(']')) index = index.substr(1, index.size() - 2);
  // An unset variable must not turn one task into the whole array.
  if (Trim(index).empty()) return Misuse("the index is empty: write one as in {}_7", *id);
  request.set_index(EscapeRawBytes(index));
  return request;
}

}  // namespace

JobName JobName::Of(const v1::Job& job) {
  if (job.has_task()) return {job.task().array(), job.task().index()};
  // Others' pods count as submitted when the oldest of those that are left was made.
  if (!job.namespace_().empty()) return {job.id()};
  return {.id = job.id(), .submit_time = schema::FromTimestamp(job.submit_time())};
}

Result<> JobName::CheckIs(const v1::Job& job) const {
  if (!submit_time || submit_time == Of(job).submit_time) return {};
  return Fail(ErrorCode::kNotFound,
              "the server has forgotten job {}, and has given its number to another: its database "
              "was restored or replaced",
              Text());
}

std::string JobName::Text() const {
  return index ? fmt::format("{}_{}", id, *index) : std::to_string(id);
}

Result<JobName> NameIn(const Invocation& invocation, const std::string& operand) {
  BERTH_ASSIGN(const v1::JobIndicesRequest parsed, Parse(invocation, operand));
  const JobName name{parsed.id(), ParseNumber<uint32_t>(Trim(parsed.index()))};
  if (!name.index && !parsed.index().empty()) {
    return Misuse("\"{}\" is not one index: write one as in {}_7", parsed.index(), name.id);
  }
  return name;
}

Result<std::vector<JobName>> NamesIn(const Invocation& invocation) {
  std::vector<JobName> names;
  for (const std::string& operand : invocation.operands) {
    BERTH_ASSIGN(names.emplace_back(), NameIn(invocation, operand));
  }
  return names;
}

Result<std::vector<v1::JobIndicesRequest>> IndexSetsIn(const Invocation& invocation) {
  std::vector<v1::JobIndicesRequest> requests;
  for (const std::string& operand : invocation.operands) {
    BERTH_ASSIGN(requests.emplace_back(), Parse(invocation, operand));
  }
  return requests;
}

}  // namespace berth::cli
