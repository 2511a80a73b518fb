#include "store/job_queries.h"

#include <bit>
#include <set>

#include "store/conditions.h"

namespace berth::store {
namespace {

using control::JobQuery;
using control::JobRow;
using QueueNames = std::set<std::string_view>;

// A task's output is kept, and expires, under its array.
constexpr std::string_view kSelectJobRows =
    "SELECT id, state, owner, queue, "
    "(SELECT definition FROM job_definitions WHERE job_definitions.id = jobs.id), status, "
    "CASE WHEN array_id = 0 THEN output_expired ELSE "
    "(SELECT output_expired FROM jobs AS whole WHERE whole.id = jobs.array_id) END FROM jobs";

Result<> AppendJobRows(Database& database, const std::string& where, const Parameters& parameters,
                       std::vector<JobRow>& rows) {
  return database.Run(fmt::format("{} {}", kSelectJobRows, where), parameters,
                      [&rows](const Row& row) {
                        rows.push_back({.id = static_cast<control::JobId>(row.Integer(0)),
                                        .state = static_cast<v1::Job::State>(row.Integer(1)),
                                        .owner = row.Bytes(2),
                                        .queue = row.Bytes(3),
                                        .definition = row.Bytes(4),
                                        .status = row.Bytes(5),
                                        .output_expired = row.Integer(6) != 0});
                        return true;
                      });
}

// A request may name any numbers, and each of these makes the statement longer.
std::set<int64_t> StatesOf(const JobQuery& query) {
  std::set<int64_t> states;
  for (int state = 0; state <= v1::Job::State_MAX; ++state) {
    if (query.states.empty() || std::ranges::count(query.states, state) > 0) states.insert(state);
  }
  return states;
}

// Unset for any queue.
std::optional<QueueNames> QueuesOf(const JobQuery& query) {
  std::optional<QueueNames> queues;
  if (query.queues) queues.emplace(query.queues->begin(), query.queues->end());
  if (query.queue.empty()) return queues;
  return !queues || queues->contains(query.queue) ? QueueNames{query.queue} : QueueNames{};
}

// The newest jobs in each state, which the index that ends with `id + tag` has in order. So the
// cost follows the limit, however many jobs there are and however few of them match.
Conditions NewestOfEachState(const JobQuery& query, const Conditions& filter, int64_t tag) {
  Conditions all;
  for (const int64_t state : StatesOf(query)) {
    all.sql += fmt::format(
        "{0}SELECT id FROM (SELECT id FROM jobs WHERE {1} AND state = ? AND id + {2} <= ? "
        "ORDER BY id + {2} DESC LIMIT ?) AS newest",
        all.sql.empty() ? "" : " UNION ALL ", filter.sql, tag);
    all.parameters.insert(all.parameters.end(), filter.parameters.begin(), filter.parameters.end());
    const int64_t highest = std::min(Signed(query.highest_id), INT64_MAX - tag) + tag;
    all.parameters.insert(all.parameters.end(), {state, highest, Signed(query.limit)});
  }
  return all;
}

Conditions NewestNonTasks(const JobQuery& query, std::optional<std::string_view> queue) {
  Conditions filter{"array_id = 0"};
  filter.RequireName("owner", query.owner);
  if (queue) filter.Require("queue = ?", *queue);
  return NewestOfEachState(query, filter, (query.owner.empty() ? 0 : 1) + (queue ? 2 : 0));
}

Conditions Tasks(const JobQuery& query, const std::optional<QueueNames>& queues) {
  Conditions filter{"array_id > 0"};
  if (query.array) filter = {"array_id = ?", {Signed(*query.array)}};
  filter.RequireName("owner", query.owner);
  if (queues) filter.RequireOneOf("queue", *queues);
  if (query.array && !query.index) return NewestOfEachState(query, filter, 0);

  // A partial index is used only if its condition is repeated. The sums rule out the other indexes.
  if (query.index) filter.Require("array_id > 0 AND array_index = ?", int64_t{*query.index});
  filter.RequireOneOf(query.index ? "state + 0" : "state", StatesOf(query));
  filter.Require("id - 0 <= ?", Signed(query.highest_id));
  filter.sql = "SELECT id FROM jobs WHERE " + filter.sql;
  return filter;
}

}  // namespace

Result<std::vector<int64_t>> SelectJobIds(Database& database, const JobQuery& query) {
  std::vector<int64_t> ids;
  const std::optional<QueueNames> queues = QueuesOf(query);
  if ((queues && queues->empty()) || StatesOf(query).empty()) return ids;

  std::vector<Conditions> searches;
  if (query.array != control::JobId{0}) searches.push_back(Tasks(query, queues));
  if (query.array.value_or(0) == 0 && !query.index) {
    if (!queues) searches.push_back(NewestNonTasks(query, std::nullopt));
    for (const std::string_view queue : queues.value_or(QueueNames())) {
      searches.push_back(NewestNonTasks(query, queue));
    }
  }
  for (const Conditions& search : searches) {
    BERTH_ASSIGN(const auto found, database.Integers(search.sql, search.parameters));
    ids.insert(ids.end(), found.begin(), found.end());
  }
  std::ranges::sort(ids, std::greater());
  ids.resize(std::min(ids.size(), query.limit));
  return ids;
}

Result<std::vector<JobRow>> SelectJobRows(Database& database, std::span<const int64_t> ids) {
  std::vector<JobRow> rows;
  while (!ids.empty()) {
    const auto some = ids.first(std::min(ids.size(), kMostJobsAtOnce));
    ids = ids.subspan(some.size());
    // Padded, since each length is a statement that is prepared and kept.
    Parameters list(some.begin(), some.end());
    list.resize(std::bit_ceil(list.size()), int64_t{0});
    BERTH_TRY(AppendJobRows(database, fmt::format("WHERE id IN ({})", Placeholders(list.size())),
                            list, rows));
  }
  std::ranges::sort(rows, std::greater(), &JobRow::id);
  return rows;
}

Result<std::vector<JobRow>> SelectJobs(Database& database, const JobQuery& query) {
  std::vector<JobRow> rows;
  if (query.states.empty() && query.owner.empty() && !QueuesOf(query) && !query.array &&
      !query.index) {
    BERTH_TRY(AppendJobRows(database, "WHERE id <= ? ORDER BY id DESC LIMIT ?",
                            {Signed(query.highest_id), Signed(query.limit)}, rows));
    return rows;
  }
  BERTH_TRY(database.InSnapshot([&]() -> Result<> {
    BERTH_ASSIGN(const auto ids, SelectJobIds(database, query));
    BERTH_ASSIGN(rows, SelectJobRows(database, ids));
    return {};
  }));
  return rows;
}

}  // namespace berth::store
