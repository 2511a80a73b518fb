#include "control/requests/job_search.h"

#include "base/text.h"
#include "base/then.h"

namespace berth::control {
namespace {

// Other reads, and the loop's other work, get their turn between two steps.
constexpr size_t kJobsPerSearchStep = 500;
constexpr int kSearchSteps = 100;

struct JobSearch {
  Store* store;
  JobQuery query;
  std::string text;
  size_t wanted;
  Callback<JobPage> done;
  JobPage page;
  int steps_left = kSearchSteps;
};

bool NameContains(const JobRow& row, const std::string& text) {
  if (text.empty()) return true;
  internal::JobDefinition definition;
  // A damaged record is left for the caller to report.
  return !definition.ParseFromString(row.definition) ||
         ToLower(definition.spec().name()).contains(text);
}

void SearchOn(const std::shared_ptr<JobSearch>& search) {
  search->store->ReadJobs(search->query, Then(search->done, [search](std::vector<JobRow> rows) {
                            JobPage& page = search->page;
                            const bool more = rows.size() == search->query.limit;
                            if (more) search->query.highest_id = rows.back().id - 1;
                            for (JobRow& row : rows) {
                              if (!NameContains(row, search->text)) continue;
                              if (page.rows.size() == search->wanted) {
                                page.next = row.id;
                                return search->done(std::move(page));
                              }
                              page.rows.push_back(std::move(row));
                            }
                            if (more && --search->steps_left > 0) return SearchOn(search);
                            if (more) page.next = search->query.highest_id;
                            search->done(std::move(page));
                          }));
}

}  // namespace

void ReadJobPage(Store& store, JobQuery query, std::string_view text, Callback<JobPage> done) {
  const size_t wanted = query.limit;
  // One more than a page tells whether another follows.
  query.limit = text.empty() ? wanted + 1 : kJobsPerSearchStep;
  SearchOn(std::make_shared<JobSearch>(JobSearch{.store = &store,
                                                 .query = std::move(query),
                                                 .text = ToLower(text),
                                                 .wanted = wanted,
                                                 .done = std::move(done)}));
}

}  // namespace berth::control
