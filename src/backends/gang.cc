#include "backends/gang.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "schema/slurm_rules.h"

namespace berth::backends {
namespace {

constexpr int64_t kMicrosInSecond = 1'000'000;

void AddSlurm(const v1::Slurm& slurm, shim::Card& card) {
  card.slurm = true;
  card.script = RestoreRawBytes(slurm.script());
  card.tasks = slurm.tasks();
  card.tasks_per_node = slurm.tasks_per_node();
  card.cpus_per_task = slurm.cpus_per_task();
  card.gpus_per_task = slurm.gpus_per_task();
  card.output = RestoreRawBytes(slurm.output());
  card.error = RestoreRawBytes(slurm.error());
  card.append = slurm.append();
  card.warn_script = slurm.warn_script();
  card.requeue = !slurm.has_requeue() || slurm.requeue();
  card.requeue_code = schema::kExitRequeue;
}

}  // namespace

bool HasGang(const internal::Start& start) {
  return std::ranges::any_of(start.roles(), [](const auto& role) { return role.spec().mpi(); });
}

shim::Card GangCard(const internal::Start& start, int role, std::vector<std::string> hosts,
                    uint32_t port) {
  const internal::Demand& request = start.roles(role).request();
  const auto cpu = request.resources().find(std::string(kCpu));
  const int64_t cpus = cpu == request.resources().end() ? 1 : cpu->second / kMilli;
  shim::Card card{.secret = start.gang_secret(),
                  .role = start.roles(role).spec().name(),
                  .hosts = std::move(hosts),
                  .port = port,
                  .cpus = static_cast<uint32_t>(std::max<int64_t>(cpus, 1)),
                  .gpus = static_cast<uint32_t>((request.gpu_milli() + kMilli - 1) / kMilli),
                  .grace_micros = start.grace_micros(),
                  .synced = start.has_upload(),
                  .job = start.key().job(),
                  .attempt = start.key().attempt(),
                  .array = start.task().array(),
                  .index = start.task().index(),
                  .name = start.job_name(),
                  .owner = start.owner(),
                  .queue = start.queue(),
                  .start_seconds = start.start_micros() / kMicrosInSecond,
                  .end_seconds = start.deadline_micros() / kMicrosInSecond};
  if (start.has_slurm()) AddSlurm(start.slurm(), card);
  return card;
}

std::vector<std::string> GangWords(const std::string& shim, const std::string& card,
                                   const std::string& folder, uint32_t rank) {
  return {shim, "gang", card, folder, std::to_string(rank)};
}

}  // namespace berth::backends
