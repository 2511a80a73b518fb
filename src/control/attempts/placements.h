#pragma once

// A gang's places: from the core's plan into the record, and from there to the core or a backend.

#include <vector>

#include "control/job_record.h"
#include "core/scheduler.h"

namespace berth::control {

using Replicas = google::protobuf::RepeatedPtrField<v1::Replica>;

Replicas ToReplicas(const internal::JobDefinition& definition,
                    const std::vector<core::Placement>& placements);

// The job with no attempt, as a backend inspects it.
internal::Start ToInspection(const JobRecord& job);

// For a new attempt, if its shims are to start processes for each other.
void DrawGangSecret(JobRecord& job);

// These three are about the job's latest attempt.
std::vector<core::AdoptedReplica> ToAdopted(const JobRecord& job);
internal::AttemptKey KeyOf(const JobRecord& job);
internal::Start ToStart(const JobRecord& job);

// "node1", "node1 and node2", "node1 and 15 other nodes".
std::string DescribeNodes(const Replicas& replicas);

}  // namespace berth::control
