#include "control/queries.h"

#include <algorithm>

#include "base/text.h"
#include "control/explanations.h"
#include "control/obstacles.h"
#include "control/then.h"
#include "control/usage.h"
#include "control/views.h"

namespace berth::control {
namespace {

constexpr const char* kPausedReason = "scheduling_paused";
constexpr size_t kTailBytes = size_t{8} * 1024;

size_t PageSize(uint32_t asked) {
  constexpr uint32_t kUsual = 100;
  constexpr uint32_t kLargest = 1000;
  return asked == 0 ? kUsual : std::min(asked, kLargest);
}

Result<JobQuery> ToQuery(const v1::ListJobsRequest& request) {
  // One more than a page tells whether another follows.
  JobQuery query{.owner = request.owner(),
                 .queue = request.queue(),
                 .limit = PageSize(request.page_size()) + 1};
  for (int i = 0; i < request.state_size(); ++i) query.states.push_back(request.state(i));
  if (request.page_token().empty()) return query;
  const auto highest_id = ParseNumber<int64_t>(request.page_token());
  if (!highest_id || *highest_id < 0) {
    return InField<JobQuery>("pageToken",
                             Invalid("this is not a page token: pass on nextPageToken unchanged"));
  }
  query.highest_id = *highest_id;
  return query;
}

}  // namespace

Queries::Queries(Loop& loop, Store& store, Controller& controller)
    : loop_(loop), store_(store), controller_(controller) {}

void Queries::ReadJob(JobId id, const Callback<JobRecord>& done) {
  store_.ReadJobs(
      {.highest_id = std::min<JobId>(id, INT64_MAX)},
      Then(done, [id, done](const std::vector<JobRow>& rows) {
        if (!rows.empty() && rows[0].id == id) return done(JobRecord::FromRow(rows[0]));
        done(Fail(ErrorCode::kNotFound, "there is no job {}: `berth ls` lists jobs", id));
      }));
}

void Queries::GetJob(const Principal& caller, JobId id, const Callback<v1::Job>& done) {
  ReadJob(id,
          Then(done, [this, caller, done](const JobRecord& job) { Present(caller, job, done); }));
}

void Queries::Present(const Principal& caller, const JobRecord& job,
                      const Callback<v1::Job>& done) {
  v1::Job view = ToFullJob(job, caller);
  AddWait(view);
  if (!view.has_failure() || !caller.MayActFor(view.owner())) return done(std::move(view));
  LogQuery tail{.job = job.id,
                .attempt = job.attempt().number(),
                .role = view.failure().replica().role(),
                .rank = view.failure().replica().rank(),
                .byte_limit = kTailBytes,
                .backwards = true};
  store_.ReadLogs(
      std::move(tail),
      Then(done, [view = std::move(view), done](const std::vector<v1::LogChunk>& chunks) mutable {
        for (std::string& line : LastLines(chunks)) {
          view.mutable_failure()->add_last_lines(std::move(line));
        }
        done(std::move(view));
      }));
}

void Queries::ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                       const Callback<v1::ListJobsResponse>& done) {
  const Result<JobQuery> query = ToQuery(request);
  if (!query) return done(std::unexpected(query.error()));
  auto to_page = [this, caller, full = request.full(),
                  limit = query->limit](std::vector<JobRow> rows) -> Result<v1::ListJobsResponse> {
    v1::ListJobsResponse page;
    if (rows.size() == limit) {
      page.set_next_page_token(std::to_string(rows.back().id));
      rows.pop_back();
    }
    for (const JobRow& row : rows) {
      BERTH_ASSIGN(const JobRecord job, JobRecord::FromRow(row));
      AddWait(*page.add_jobs() = full ? ToFullJob(job, caller) : ToSummary(job));
    }
    return page;
  };
  store_.ReadJobs(*query, Then(done, [to_page, done](std::vector<JobRow> rows) {
    done(to_page(std::move(rows)));
  }));
}

void Queries::ExplainJob(JobId id, const Callback<v1::Explanation>& done) {
  ReadJob(id, Then(done, [this, done](const JobRecord& job) { done(Explain(job)); }));
}

void Queries::ListNodes(const v1::ListNodesRequest& request,
                        const Callback<v1::ListNodesResponse>& done) {
  controller_.WhenNodesKnown(Then(done, [this, request, done] {
    v1::ListNodesResponse page;
    for (const core::NodeView& view : controller_.scheduler().Nodes()) {
      if (view.node.name < request.page_token()) continue;
      if (std::cmp_equal(page.nodes_size(), PageSize(request.page_size()))) {
        page.set_next_page_token(view.node.name);
        break;
      }
      *page.add_nodes() = ToNode(view);
    }
    done(std::move(page));
  }));
}

void Queries::GetUsage(const v1::GetUsageRequest& request,
                       const Callback<v1::GetUsageResponse>& done) {
  Result<UsageQuery> query = UsageQuery::From(request, controller_.rules());
  if (!query) return done(std::unexpected(query.error()));
  Journal& journal = controller_.jobs().journal();
  // Between two commits, each replica is in exactly one of the store, the next batch and memory.
  journal.WhenDurable([this, &journal, query = *std::move(query), done] {
    std::vector<UsageRow> unstored = journal.Changes().usage;
    controller_.attempts().MeterRunning(unstored);
    store_.ReadUsage(
        query.first_day(), query.last_day(),
        Then(done, [query, unstored = std::move(unstored), done](std::vector<UsageRow> rows) {
          rows.insert(rows.end(), unstored.begin(), unstored.end());
          done(query.Report(rows));
        }));
  });
}

std::optional<core::Explanation> Queries::FactsOf(JobId id, core::Detail detail) {
  auto facts = controller_.scheduler().Explain(id, loop_.Now(), detail);
  if (facts) AllowForGrace(controller_.rules().grace, *facts);
  return facts;
}

void Queries::AddWait(v1::Job& job) {
  if (job.state() != v1::Job::queued) return;
  if (const std::string problem = controller_.Problem(); !problem.empty()) {
    job.set_reason(kPausedReason);
    job.set_message(problem);
    return;
  }
  const auto facts = FactsOf(job.id(), core::Detail::kBrief);
  if (!facts) return;
  job.set_reason(ReasonCode(facts->obstacle.cause));
  job.set_message(SummariseObstacle(facts->obstacle));
  if (const auto estimate = ToEstimate(*facts)) *job.mutable_estimate() = *estimate;
}

v1::Explanation Queries::Explain(const JobRecord& job) {
  if (job.state() != v1::Job::queued) return ExplainState(job);
  if (const std::string problem = controller_.Problem(); !problem.empty()) {
    v1::Explanation paused = ExplainState(job);
    paused.set_reason(kPausedReason);
    paused.set_message(fmt::format("{} is queued, and no job can start now: {}.", job.id, problem));
    return paused;
  }
  const auto facts = FactsOf(job.id, core::Detail::kFull);
  return facts ? ExplainWait(job, *facts, loop_.Now()) : ExplainState(job);
}

}  // namespace berth::control
