#pragma once

// Streams that follow the store: each reads from where it left off, and sleeps until a commit.

#include "control/requests/queries.h"
#include "control/stream.h"

namespace berth::control {

struct FollowerContext {
  Loop& loop;
  Store& store;
  JobTable& jobs;
  Queries& queries;
};

StreamPtr<v1::Job> FollowUntilEnded(const FollowerContext& context, const Principal& caller,
                                    const v1::WaitJobRequest& request);
StreamPtr<v1::LogChunk> FollowLogs(const FollowerContext& context, const Principal& caller,
                                   const v1::ReadLogsRequest& request);
StreamPtr<v1::Event> FollowEvents(const FollowerContext& context, const Principal& caller,
                                  const v1::WatchEventsRequest& request);

}  // namespace berth::control
