#include "control/requests/whole_nodes.h"

#include <algorithm>

#include "base/quantity.h"
#include "control/controller.h"

namespace berth::control {
namespace {

constexpr int64_t kMostCpusOfANode = 1 << 16;

bool CouldEverStart(Controller& controller, const JobRecord& job) {
  core::Request request = controller.RequestFor(job);
  request.outside_quotas = true;
  return !controller.scheduler().CheckFeasible(request);
}

}  // namespace

void AskForWholeNodes(Controller& controller, JobRecord& job) {
  const std::string cpu(kCpu);
  for (int role = 0; role < job.definition.roles_size(); ++role) {
    if (!job.definition.spec().roles(role).exclusive()) continue;
    if (!CouldEverStart(controller, job)) {
      job.status.add_warnings(
          "exclusive has no effect, since no present node shows what to ask for");
      return;
    }
    internal::JobDefinition::Needs& needs = *job.definition.mutable_roles(role);
    int64_t& request = (*needs.mutable_request()->mutable_resources())[cpu];
    const int64_t stated = request;
    int64_t fits = stated / kMilli;
    int64_t too_many =
        needs.limits().contains(cpu) ? needs.limits().at(cpu) / kMilli + 1 : kMostCpusOfANode;
    while (fits + 1 < too_many) {
      request = (fits + too_many) / 2 * kMilli;
      (CouldEverStart(controller, job) ? fits : too_many) = request / kMilli;
    }
    request = std::max(stated, fits * kMilli);
  }
}

}  // namespace berth::control
