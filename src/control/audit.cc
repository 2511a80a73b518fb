#include "control/audit.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "base/then.h"
#include "control/requests/pages.h"
#include "control/requests/visibility.h"
#include "schema/error_codes.h"
#include "schema/timestamps.h"

namespace berth::control {
namespace {

constexpr size_t kLongestAuditText = 400;
// What entries name besides the API's methods.
constexpr std::array kOtherDeeds = {"Evict",   "Join",         "Move",
                                    "Restore", "RunContainer", "GetVersion"};

std::string AuditText(std::string_view text) {
  return Printable(text.substr(0, kLongestAuditText)) +
         (text.size() > kLongestAuditText ? "..." : "");
}

// A day counts from its beginning, or as `is_end` up to its end.
Result<std::optional<Time>> ParseMoment(const std::string& text, bool is_end, Time now) {
  using google::protobuf::util::TimeUtil;
  if (text.empty()) return std::nullopt;
  google::protobuf::Timestamp stamp;
  if (TimeUtil::FromString(text, &stamp)) return schema::FromTimestamp(stamp);
  if (TimeUtil::FromString(text + "T00:00:00Z", &stamp)) {
    return schema::FromTimestamp(stamp) + std::chrono::days(is_end ? 1 : 0);
  }
  if (const Result<Duration> ago = ParseDuration(text)) return now - *ago;
  return Invalid("\"{}\" is not a time: write one like 2026-03-01, 2026-03-01T09:30:00Z or 2h",
                 Printable(text));
}

Result<> CheckMethodName(const std::string& name) {
  std::vector<std::string> names(kOtherDeeds.begin(), kOtherDeeds.end());
  const auto* service = v1::Error::descriptor()->file()->service(0);
  for (int i = 0; i < service->method_count(); ++i) names.push_back(service->method(i)->name());
  if (name.empty() || std::ranges::count(names, name) > 0) return {};
  return Invalid("there is no method \"{}\": {}", Printable(name),
                 Suggest(name, names, "name it as the API does, as in SubmitJob or CancelJob"));
}

Result<> ChooseOutcome(const std::string& outcome, AuditQuery& query) {
  query.failures_only = outcome == "failed";
  if (outcome.empty() || query.failures_only) return {};
  query.outcome = outcome;
  v1::Error error;
  error.set_code(outcome);
  if (outcome == kOutcomeOk || schema::ToMessage(schema::FromMessage(error)).code() == outcome) {
    return {};
  }
  return Invalid("there is no outcome \"{}\": give ok, failed, or an error's code such as denied",
                 Printable(outcome));
}

Result<AuditQuery> ToAuditQuery(const v1::ListAuditRequest& request, const Principal& caller,
                                const Rules& rules, Time now) {
  AuditQuery query{.user = request.user(),
                   .method = request.method(),
                   .queues = caller.QueuesWith(Role::kOperator),
                   .job = std::min<JobId>(request.job_id(), INT64_MAX),
                   .limit = PageSize(request.page_size()) + 1};
  BERTH_ASSIGN(query.highest_sequence, PageStart(request.page_token()));
  BERTH_ASSIGN(query.since, InField("since", ParseMoment(request.since(), false, now)));
  BERTH_ASSIGN(query.until, InField("until", ParseMoment(request.until(), true, now)));
  if (query.since && query.until && *query.until < *query.since) {
    return Invalid("the period ends before it begins: swap since and until");
  }
  BERTH_TRY(InField("method", CheckMethodName(request.method())));
  BERTH_TRY(InField("outcome", ChooseOutcome(request.outcome(), query)));
  if (!request.queue().empty()) {
    BERTH_TRY(CheckHasIn(caller, request.queue(), Role::kOperator, rules));
    query.queues = rules.Subtree(request.queue());
  }
  return query;
}

Result<v1::ListAuditResponse> ToAuditPage(std::vector<AuditRow> rows, size_t limit) {
  v1::ListAuditResponse page;
  if (rows.size() == limit) {
    page.set_next_page_token(std::to_string(rows.back().sequence));
    rows.pop_back();
  }
  for (const AuditRow& row : rows) {
    v1::AuditEntry& entry = *page.add_entries();
    if (!entry.ParseFromString(row.entry)) {
      return Fail(ErrorCode::kInternal, "entry {} of the audit trail is damaged", row.sequence);
    }
    entry.set_sequence(row.sequence);
  }
  return page;
}

}  // namespace

Deed Deed::On(const JobRecord& job, std::string method, std::string detail) {
  Deed deed{std::move(method), std::move(detail), job.definition.spec().queue(), job.id};
  if (job.is_task()) deed.PutUnderArray(job.definition.task());
  return deed;
}

void Deed::PutUnderArray(const v1::Task& task) {
  job = task.array();
  detail = fmt::format("index {}{}{}", task.index(), detail.empty() ? "" : ", ", detail);
}

v1::AuditEntry ToAuditEntry(const Principal& caller, const Deed& deed, Time now) {
  v1::AuditEntry entry;
  *entry.mutable_time() = schema::ToTimestamp(now);
  entry.set_user(AuditText(caller.name));
  entry.set_via(!caller.via.empty()      ? caller.via
                : !caller.bridge.empty() ? "bridge " + caller.bridge
                                         : "server");
  entry.set_address(caller.address);
  entry.set_method(deed.method);
  entry.set_outcome(kOutcomeOk);
  entry.set_job_id(deed.job);
  if (deed.last_job > deed.job) entry.set_last_job_id(deed.last_job);
  entry.set_queue(AuditText(deed.queue));
  entry.set_detail(AuditText(deed.detail));
  return entry;
}

void Audit(Journal& journal, const v1::AuditEntry& entry) {
  // A refused request may name any number, and the store's are signed.
  const JobId job = std::min<JobId>(entry.job_id(), INT64_MAX);
  journal.Changes().audit.push_back({.time = schema::FromTimestamp(entry.time()),
                                     .user = entry.user(),
                                     .method = entry.method(),
                                     .outcome = entry.outcome(),
                                     .queue = entry.queue(),
                                     .job = job,
                                     .last_job = std::max<JobId>(job, entry.last_job_id()),
                                     .entry = entry.SerializeAsString()});
}

void ReadAudit(Store& store, const Rules& rules, const Principal& caller,
               const v1::ListAuditRequest& request, Time now,
               const Callback<v1::ListAuditResponse>& done) {
  const Result<AuditQuery> query = ToAuditQuery(request, caller, rules, now);
  if (!query) return done(std::unexpected(query.error()));
  const Result<> known = CheckQueueIsKnown(caller, request.queue(), rules);
  store.ReadAudit(*query,
                  Then(done, [limit = query->limit, known, done](std::vector<AuditRow> rows) {
                    if (rows.empty() && !known) return done(std::unexpected(known.error()));
                    done(ToAuditPage(std::move(rows), limit));
                  }));
}

}  // namespace berth::control
