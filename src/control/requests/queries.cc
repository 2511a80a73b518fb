#include "control/requests/queries.h"

#include <algorithm>

#include "base/text.h"
#include "base/then.h"
#include "control/explain/explanations.h"
#include "control/explain/obstacles.h"
#include "control/requests/bookings.h"
#include "control/requests/job_search.h"
#include "control/requests/pages.h"
#include "control/requests/usage.h"
#include "control/requests/visibility.h"
#include "control/views.h"

namespace berth::control {
namespace {

constexpr const char* kPausedReason = "scheduling_paused";
constexpr size_t kTailBytes = size_t{8} * 1024;

Result<JobQuery> ToQuery(const v1::ListJobsRequest& request, const Principal& reader,
                         const Rules& rules) {
  JobQuery query{
      .owner = request.owner(), .limit = PageSize(request.page_size()), .array = request.array()};
  for (int i = 0; i < request.state_size(); ++i) query.states.push_back(request.state(i));
  BERTH_ASSIGN(query.highest_id, PageStart(request.page_token()));
  if (request.queue().empty()) {
    query.queues = reader.QueuesWith(Role::kViewer);
  } else {
    BERTH_TRY(CheckHasIn(reader, request.queue(), Role::kViewer, rules));
    query.queues = rules.Subtree(request.queue());
  }
  return query;
}

}  // namespace

Queries::Queries(Loop& loop, Store& store, Controller& controller)
    : loop_(loop), store_(store), controller_(controller) {}

void Queries::ReadJob(const Principal& reader, JobKey key, const Callback<JobRecord>& done) {
  const auto on_rows = [this, reader, key, done](const std::vector<JobRow>& rows) {
    if (rows.empty() || rows[0].id != key.id || !reader.Sees(rows[0].queue)) {
      return done(NoSuchJobFor(reader, key.id, controller_.jobs().last_job()));
    }
    Result<JobRecord> job = JobRecord::FromRow(rows[0]);
    if (job && key.index) return ReadTask(*job, *key.index, done);
    done(std::move(job));
  };
  store_.ReadJobs({.highest_id = std::min<JobId>(key.id, INT64_MAX)}, Then(done, on_rows));
}

void Queries::ReadTask(const JobRecord& array, uint32_t index, const Callback<JobRecord>& done) {
  if (const auto known = ChooseIndices(array, std::to_string(index)); !known) {
    return done(std::unexpected(known.error()));
  }
  store_.ReadJobs({.array = array.id, .index = index},
                  Then(done, [array, index, done](const std::vector<JobRow>& rows) {
                    if (rows.empty()) return done(ViewTask(array, index, std::nullopt));
                    Result<JobRecord> task = JobRecord::FromRow(rows[0]);
                    done(task ? ViewTask(array, index, *std::move(task)) : std::move(task));
                  }));
}

void Queries::GetJob(const Principal& caller, JobKey key, const Callback<v1::Job>& done) {
  ReadJob(caller, key,
          Then(done, [this, caller, done](const JobRecord& job) { Present(caller, job, done); }));
}

void Queries::Present(const Principal& caller, const JobRecord& job,
                      const Callback<v1::Job>& done) {
  const JobRecord shown = ShownTo(caller, job);
  v1::Job view = WithWait(caller, shown, ToFullJob(shown));
  if (!view.has_failure() || !caller.MayActFor(view.owner(), view.queue()))
    return done(std::move(view));
  LogQuery tail = OutputOf(job);
  tail.attempt = job.attempt().number();
  tail.role = view.failure().replica().role();
  tail.rank = view.failure().replica().rank();
  tail.byte_limit = kTailBytes;
  tail.backwards = true;
  store_.ReadLogs(
      std::move(tail),
      Then(done, [view = std::move(view), done](const std::vector<v1::LogChunk>& chunks) mutable {
        for (std::string& line : LastLines(chunks)) {
          view.mutable_failure()->add_last_lines(std::move(line));
        }
        done(std::move(view));
      }));
}

void Queries::CheckAwaited(const Principal& caller, std::vector<JobKey> keys,
                           const Callback<>& done) {
  if (keys.empty()) return done({});
  const JobKey key = keys.back();
  keys.pop_back();
  ReadJob(caller, key,
          [this, caller, rest = std::move(keys), done](const Result<JobRecord>& job) mutable {
            if (job) return CheckAwaited(caller, std::move(rest), done);
            const ErrorCode code = job.error().code;
            if (code != ErrorCode::kNotFound && code != ErrorCode::kInvalid) {
              return done(std::unexpected(job.error()));
            }
            done(Refuse("after", "{}", job.error().message));
          });
}

void Queries::ListJobs(const Principal& caller, const v1::ListJobsRequest& request,
                       const Callback<v1::ListJobsResponse>& done) {
  const Result<JobQuery> query = ToQuery(request, caller, controller_.rules());
  if (!query) return done(std::unexpected(query.error()));
  auto to_page = [this, caller,
                  full = request.full()](const JobPage& found) -> Result<v1::ListJobsResponse> {
    v1::ListJobsResponse page;
    if (found.next) page.set_next_page_token(std::to_string(*found.next));
    for (const JobRow& row : found.rows) {
      BERTH_ASSIGN(JobRecord stored, JobRecord::FromRow(row));
      const JobRecord job = ShownTo(caller, std::move(stored));
      *page.add_jobs() = WithWait(caller, job, full ? ToFullJob(job) : ToSummary(job));
    }
    return page;
  };
  const auto read = [this, query = *query, text = request.search(), to_page, done] {
    ReadJobPage(store_, query, text,
                Then(done, [to_page, done](const JobPage& found) { done(to_page(found)); }));
  };
  const Result<> known = CheckQueueIsKnown(caller, request.queue(), controller_.rules());
  if (known) return read();
  store_.ReadJobs({.queue = request.queue(), .array = 0},
                  Then(done, [known, read, done](const std::vector<JobRow>& history) {
                    history.empty() ? done(std::unexpected(known.error())) : read();
                  }));
}

void Queries::ExplainJob(const Principal& caller, JobKey key,
                         const Callback<v1::Explanation>& done) {
  ReadJob(caller, key, Then(done, [this, caller, done](JobRecord job) {
            done(Explain(caller, ShownTo(caller, std::move(job))));
          }));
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
      controller_.nodes().Describe(*page.add_nodes() = ToNode(view));
    }
    done(std::move(page));
  }));
}

void Queries::ListBookings(const Principal& caller, const v1::ListBookingsRequest& request,
                           const Callback<v1::ListBookingsResponse>& done) {
  auto page = control::ListBookings(caller, request, controller_);
  Journal& journal = controller_.jobs().journal();
  // The dashboard begins with this, and must be able to show that the store refuses writes.
  if (!journal.problem().empty()) return done(std::move(page));
  journal.WhenDurable([page = std::move(page), done] { done(page); });
}

void Queries::ListPools(const Callback<v1::ListPoolsResponse>& done) {
  controller_.WhenNodesKnown(Then(done, [this, done] { done(controller_.pools().List()); }));
}

v1::Node Queries::FindNode(const std::string& name) {
  v1::Node node;
  node.set_name(name);
  if (const auto view = controller_.scheduler().FindNode(name)) node = ToNode(*view);
  controller_.nodes().Describe(node);
  return node;
}

void Queries::GetUsage(const Principal& caller, const v1::GetUsageRequest& request,
                       const Callback<v1::GetUsageResponse>& done) {
  Result<UsageQuery> query = UsageQuery::From(request, caller, controller_.rules());
  if (!query) return done(std::unexpected(query.error()));
  Journal& journal = controller_.jobs().journal();
  if (!journal.problem().empty()) {
    return done(Fail(ErrorCode::kUnavailable, "usage cannot be summed now: {}", journal.problem()));
  }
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

std::optional<core::Explanation> Queries::FactsOf(const Principal& reader, const JobRecord& job,
                                                  core::Detail detail) {
  const JobId id = job.is_array() ? controller_.arrays().FirstWaitingTask(job.id) : job.id;
  auto facts = controller_.scheduler().Explain(id, loop_.Now(), detail);
  if (!facts) return facts;
  AllowForGrace(controller_.attempts().LongestStop(), *facts);
  AllowForCap(controller_.rules(), job, facts->remedies);
  // A bridge passes this on to another system, whose readers are of the job's queue only.
  const auto only_its_queue = [&job] {
    Scope scope{.queues = {{job.definition.spec().queue(), Role::kViewer}}};
    return Principal{.scope = std::make_shared<Scope>(std::move(scope))};
  };
  HideUnseen(reader.bridge.empty() ? reader : only_its_queue(), controller_.jobs(), *facts);
  return facts;
}

v1::Job Queries::WithWait(const Principal& reader, const JobRecord& job, v1::Job view) {
  if (const std::string cause = DescribeBlindness(controller_.sites(), job); !cause.empty()) {
    view.set_message(fmt::format("{}; {}", view.message(), cause));
  }
  if (job.state() != v1::Job::queued) return view;
  if (const std::string problem = controller_.Problem(); !problem.empty()) {
    view.set_reason(kPausedReason);
    view.set_message(problem);
  } else if (const auto facts = FactsOf(reader, job, core::Detail::kBrief)) {
    const PoolWait pools = FindPoolWait(controller_, job, facts->obstacle);
    view.set_reason(pools.reason.empty() ? ReasonCode(facts->obstacle.cause) : pools.reason);
    view.set_message(pools.reason.empty() ? SummariseObstacle(facts->obstacle) : pools.summary);
    if (const auto estimate = ToEstimate(*facts)) *view.mutable_estimate() = *estimate;
  }
  return view;
}

v1::Explanation Queries::Explain(const Principal& reader, const JobRecord& job) {
  if (const std::string cause = DescribeBlindness(controller_.sites(), job); !cause.empty()) {
    v1::Explanation unseen = ExplainState(job);
    unseen.set_message(fmt::format("{} But {}.", unseen.message(), cause));
    return unseen;
  }
  const bool waits = job.state() == v1::Job::queued;
  if (const std::string problem = controller_.Problem(); !problem.empty()) {
    v1::Explanation paused = ExplainState(job);
    if (!waits) return paused;
    paused.set_reason(kPausedReason);
    paused.set_message(fmt::format("{} is queued, and no job can start now: {}.", job.id, problem));
    return paused;
  }
  const auto facts =
      waits || job.is_array() ? FactsOf(reader, job, core::Detail::kFull) : std::nullopt;
  if (!facts) return ExplainState(job);
  return ExplainWait(job, *facts, FindPoolWait(controller_, job, facts->obstacle), loop_.Now());
}

}  // namespace berth::control
