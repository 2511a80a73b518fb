#pragma once

#include "control/store.h"

namespace berth::control {

struct JobPage {
  std::vector<JobRow> rows;
  // The `highest_id` of the next page. Unset on the last.
  std::optional<JobId> next;
};

// Reads up to `query.limit` jobs whose name contains `text`, in any case. Names have no index, so a
// search gives up after a bounded number of jobs, with a page that may be short.
void ReadJobPage(Store& store, JobQuery query, std::string_view text, Callback<JobPage> done);

}  // namespace berth::control
