// Any bytes, read as srun's words, a hostlist, a file pattern, PMI, DNS, a packet or a stranger's
// greeting. The first byte chooses.

#include <sys/socket.h>

#include <set>

#include "base/check.h"
#include "shim/codec.h"
#include "shim/gang/address.h"
#include "shim/gang/step_orders.h"
#include "shim/slurm/hostlist.h"
#include "shim/slurm/naming.h"
#include "shim/slurm/pmi.h"

namespace berth::shim {
namespace {

const Briefing kJob{.card = {.secret = "secret",
                             .role = "main",
                             .hosts = {"a", "b", "c"},
                             .cpus = 4,
                             .gpus = 2,
                             .slurm = true},
                    .names = {"a", "b", "c"}};

// Whatever srun accepts can start on an idle job, with each task once.
void FuzzSrun(std::string_view bytes) {
  const Variables env(Pieces(bytes.substr(std::min(bytes.find('\n'), bytes.size())), "\n"));
  const Outcome<StepPlan> plan =
      PlanStep(Pieces(bytes.substr(0, bytes.find('\n')), " "),
               {kJob.card, kJob.names, env, [](const std::string&) { return std::string("b"); }});
  if (!plan || !plan->answer.empty() || plan->wish.tasks > 1000) return;
  const std::optional<Grant> grant = Ledger(3, 4, 2).Take(plan->wish);
  BERTH_CHECK(grant.has_value());
  std::multiset<uint32_t> ids;
  for (const StepOrder& order : WriteOrders(kJob, *plan, *grant, env, "/")) {
    BERTH_CHECK(Unpacked<StepOrder>(Pack(order)).has_value());
    for (const TaskOrder& task : order.tasks) ids.insert(task.id);
  }
  BERTH_CHECK(ids.size() == plan->wish.tasks);
  for (uint32_t id = 0; id < plan->wish.tasks; ++id) BERTH_CHECK(ids.contains(id));
}

void FuzzNames(std::string_view bytes) {
  if (const Outcome<Words> names = ExpandHostlist(bytes)) {
    BERTH_CHECK(ExpandHostlist(FoldHostlist(*names)).value_or(*names) == *names);
  }
  ExpandFileName(bytes, kJob.card, {});
  FindInHosts(bytes, "a");
  AddressInReply(bytes, std::string(17, '\0'));
}

void FuzzPackets(std::string_view bytes) {
  PmiServer({0, 1}).Feed(1, bytes);
  Unpacked<StepOrder>(bytes);
  Unpacked<Grant>(bytes);
  Unpacked<Briefing>(bytes);
  if (const std::optional<Wish> wish = Unpacked<Wish>(bytes)) Ledger(3, 4, 2).Take(*wish);
}

void FuzzStranger(std::string_view bytes, Wire::Side side) {
  std::array<int, 2> ends{};
  BERTH_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  const Descriptor stranger(ends[0]);
  Wire wire(Descriptor{ends[1]}, side, kJob.card, 0);
  send(stranger.get(), std::to_address(bytes.begin()), bytes.size(), MSG_NOSIGNAL);
  shutdown(stranger.get(), SHUT_WR);
  BERTH_CHECK(!wire.Await() && !wire.trusted());
}

void FuzzGang(std::string_view bytes) {
  if (bytes.empty()) return;
  switch (bytes[0] & 7) {
    case 0: return FuzzNames(bytes.substr(1));
    case 1: return FuzzPackets(bytes.substr(1));
    case 2: return FuzzStranger(bytes.substr(1), Wire::Side::kListener);
    case 3: return FuzzStranger(bytes.substr(1), Wire::Side::kCaller);
    default: return FuzzSrun(bytes.substr(1));
  }
}

}  // namespace
}  // namespace berth::shim

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  berth::shim::FuzzGang(std::string(data, data + size));
  return 0;
}
