#pragma once

// What one caller may learn of the jobs and queues of others.

#include "control/jobs/job_table.h"
#include "control/rules.h"
#include "core/explanation.h"

namespace berth::control {

// Stands for a job that the reader does not see, wherever facts name jobs.
inline constexpr JobId kUnseenJob = 0;

// A job outside the caller's queues gets the same answer as one that does not exist.
std::unexpected<Error> NoSuchJobFor(const Principal& caller, JobId id, JobId last_job);
// Says the same whether or not a queue outside the caller's exists.
Result<> CheckHasIn(const Principal& caller, const std::string& queue, Role least,
                    const Rules& rules);
// For a filter, which may be empty. A queue that has left the config may still have a history, so
// the error is only for when nothing is found.
Result<> CheckQueueIsKnown(const Principal& reader, const std::string& queue, const Rules& rules);
// The queues that jobs may go to, of those in which the caller has that role.
std::vector<std::string> OpenQueuesOf(const Principal& caller, Role least, const Rules& rules);

// Unless the reader may act for the job's owner: without what it runs, and without the parts of
// messages that may quote that or its output.
JobRecord ShownTo(const Principal& reader, JobRecord job);
// The same for an event. Nothing if the reader does not see its queue.
std::optional<v1::Event> ShownTo(const Principal& reader, v1::Event event);

// These replace each unfinished job that the reader does not see with kUnseenJob.
void HideUnseen(const Principal& reader, JobTable& jobs, std::vector<JobId>& ids);
void HideUnseen(const Principal& reader, JobTable& jobs, core::Explanation& facts);

// "job 7" if that job is in `queue`, for messages that are stored, and so have many readers.
std::string NameForQueue(const std::string& queue, JobTable& jobs, JobId other);
// "job 7", or words for kUnseenJob.
std::string NameIfSeen(JobId id);

}  // namespace berth::control
