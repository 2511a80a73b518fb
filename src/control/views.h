#pragma once

// Records and the core's state, as the API shows them.

#include <vector>

#include "control/job_record.h"
#include "control/principal.h"
#include "control/rules.h"
#include "core/views.h"

namespace berth::control {

// Without spec, history, attempts and failure.
v1::Job ToSummary(const JobRecord& job);
// Without the failed replica's last lines.
v1::Job ToFullJob(const JobRecord& job);
// The last lines of chunks that come newest first, as a terminal would have shown them.
std::vector<std::string> LastLines(const std::vector<v1::LogChunk>& newest_first);

// In the API's units.
google::protobuf::Map<std::string, double> ToAmountMap(const core::Amounts& amounts, int64_t gpus);
v1::Node ToNode(const core::NodeView& view);
// Those that the reader sees. Each parent comes just before its children.
v1::ListQueuesResponse ToQueues(const std::vector<core::QueueView>& views, const Rules& rules,
                                const Principal& reader);

}  // namespace berth::control
