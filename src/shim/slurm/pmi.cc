#include "shim/slurm/pmi.h"

#include "shim/outcome.h"
#include "shim/words.h"

namespace berth::shim {
namespace {

constexpr size_t kLongestPmiLine = 4096;
constexpr size_t kLongestPmiValue = 1024;

// Triples of the first node, how many follow from there, and the ranks on each.
std::string ProcessMapping(const Numbers& nodes) {
  std::string text = "(vector";
  const auto run_at = [&nodes](size_t at, uint32_t node) {
    size_t end = at;
    while (end < nodes.size() && nodes[end] == node) ++end;
    return end - at;
  };
  for (size_t at = 0; at < nodes.size();) {
    const uint32_t first = nodes[at];
    const size_t each = run_at(at, first);
    uint32_t count = 0;
    for (; run_at(at, first + count) == each; ++count) at += each;
    text += Cat({",(", Decimal(first), ",", Decimal(count), ",", Decimal(each), ")"});
  }
  return text + ")";
}

}  // namespace

PmiServer::PmiServer(const Numbers& nodes) : ranks_(nodes.size()) {
  // Without it, MPICH compares host names.
  if (std::string mapping = ProcessMapping(nodes); mapping.size() < kLongestPmiValue) {
    values_["PMI_process_mapping"] = std::move(mapping);
  }
}

std::vector<PmiServer::Reply> PmiServer::Feed(uint32_t task, std::string_view bytes) {
  std::vector<Reply> replies;
  std::string& partial = ranks_[task].partial;
  partial += bytes;
  for (size_t end = 0; (end = partial.find('\n')) != std::string::npos; partial.erase(0, end + 1)) {
    Reply reply = Answer(task, std::string_view(partial).substr(0, end));
    if (!reply.line.empty()) replies.push_back(std::move(reply));
  }
  if (partial.size() > kLongestPmiLine) {
    failure_ = Cat({"task ", Decimal(task), " does not speak PMI-1"});
    partial.clear();
  }
  return replies;
}

void PmiServer::OnExit(uint32_t task) {
  if (ranks_[task].active && failure_.empty()) {
    failure_ = Cat({"task ", Decimal(task), " has ended without MPI_Finalize"});
  }
  absent_ = task;
  CheckBarrier();
}

void PmiServer::CheckBarrier() {
  if (at_barrier_ == 0 || !absent_ || !failure_.empty()) return;
  failure_ = Cat({"task ", Decimal(*absent_), " has ended, and the others' MPI waits for it"});
}

PmiServer::Reply PmiServer::Answer(uint32_t task, std::string_view line) {
  const Variables fields(Pieces(line, " "));
  const std::string_view command = fields.Find("cmd").value_or("");
  const std::string key(fields.Find("key").value_or(""));
  const auto say = [task](std::initializer_list<std::string_view> parts) {
    return Reply{task, Cat({"cmd=", Cat(parts), "\n"})};
  };
  if (command == "init" && fields.Find("pmi_version") == "1") {
    ranks_[task].active = true;
    return say({"response_to_init pmi_version=1 pmi_subversion=1 rc=0"});
  }
  if (command == "get_maxes") return say({"maxes kvsname_max=256 keylen_max=64 vallen_max=1024"});
  if (command == "get_appnum") return say({"appnum appnum=0"});
  if (command == "get_my_kvsname") return say({"my_kvsname kvsname=berth"});
  if (command == "get_universe_size") return say({"universe_size size=", Decimal(ranks_.size())});
  if (command == "put") {
    values_[key] = fields.Find("value").value_or("");
    return say({"put_result rc=0 msg=success"});
  }
  if (command == "get") {
    const auto found = values_.find(key);
    if (found == values_.end()) return say({"get_result rc=-1 msg=no_such_key value=unknown"});
    return say({"get_result rc=0 msg=success value=", found->second});
  }
  if (command == "barrier_in") {
    at_barrier_ = (at_barrier_ + 1) % ranks_.size();
    CheckBarrier();
    return {kEveryTask, at_barrier_ == 0 ? "cmd=barrier_out\n" : ""};
  }
  if (command == "finalize") {
    ranks_[task].active = false;
    return say({"finalize_ack"});
  }
  if (failure_.empty()) {
    failure_ = Cat({"task ", Decimal(task),
                    command == "abort" ? " called MPI_Abort: " : " needs mpirun, as it asked for ",
                    Quoted(line)});
  }
  return {};
}

}  // namespace berth::shim
