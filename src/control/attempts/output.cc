#include "control/attempts/output.h"

#include <algorithm>
#include <utility>

#include "base/quantity.h"

namespace berth::control {
namespace {

using Segment = internal::OutputStatus::Segment;

// Pieces are kept or removed whole, so each is well under half of the least limit.
constexpr size_t kLargestPiece = size_t{256} << 10U;
// About what a stored piece takes beside its bytes.
constexpr uint64_t kPieceOverhead = 64;
// Small segments keep each removal short.
constexpr uint64_t kSegmentsInLimit = 64;
constexpr Duration kBetweenTurns = std::chrono::milliseconds(1);
constexpr std::string_view kCutWarning =
    "its output is over limits.output, so only the beginning and the end are kept";
// On a nearly full disk, output must leave the rest to the records of ends and cancellations.
constexpr uint64_t kCrampedLimit = uint64_t{2} << 20U;
constexpr std::string_view kCrampedWarning =
    "the server's disk was nearly full, so part of its output was removed";

void Extend(Segment& segment, const v1::LogChunk& chunk) {
  segment.set_last_sequence(chunk.sequence());
  segment.set_bytes(segment.bytes() + chunk.data().size());
  segment.set_weight(segment.weight() + chunk.data().size() + kPieceOverhead);
}

// Half of the limit is for the beginning, and half for the end.
bool FitsHead(const v1::LogChunk& chunk, uint64_t limit, const internal::OutputStatus& stored) {
  return stored.tail().empty() &&
         stored.head().weight() + chunk.data().size() + kPieceOverhead <= limit / 2;
}

void Account(const v1::LogChunk& chunk, uint64_t limit, internal::OutputStatus& stored) {
  if (FitsHead(chunk, limit, stored)) return Extend(*stored.mutable_head(), chunk);
  if (stored.tail().empty() || stored.tail().rbegin()->weight() >= limit / kSegmentsInLimit) {
    stored.add_tail();
  }
  Extend(*stored.mutable_tail()->rbegin(), chunk);
}

// Gives the last sequence that is to go, or 0 if all may stay. If the limit was lowered, only
// a little more goes than the `added` bytes, so the excess shrinks with each piece.
uint64_t TakeExcess(uint64_t limit, uint64_t added, internal::OutputStatus& stored) {
  uint64_t weight = std::min(stored.head().weight(), limit / 2);
  for (const Segment& segment : stored.tail()) weight += segment.weight();
  uint64_t last_sequence = 0;
  const uint64_t most = added + kPieceOverhead + limit / kSegmentsInLimit;
  for (uint64_t taken = 0; taken < most && weight > limit && stored.tail_size() > 1;) {
    const Segment& oldest = stored.tail(0);
    weight -= oldest.weight();
    taken += oldest.weight();
    last_sequence = oldest.last_sequence();
    stored.set_removed_bytes(stored.removed_bytes() + oldest.bytes());
    stored.mutable_tail()->DeleteSubrange(0, 1);
  }
  return last_sequence;
}

}  // namespace

void OutputKeeper::Store(JobRecord& job, const internal::Output& output) {
  JobRecord& whole = job.is_task() ? *jobs_.Find(job.definition.task().array()) : job;
  std::string_view rest = output.data();
  do {
    const std::string_view piece = rest.substr(0, kLargestPiece);
    rest.remove_prefix(piece.size());
    StorePiece(job, whole, output, piece);
  } while (!rest.empty());
  job.status.set_output_cursors(static_cast<int>(output.replica()), output.cursor());
  jobs_.SaveStatus(whole);
  jobs_.SaveStatus(job);

  Saved saved{.bytes = output.data().size() + kPieceOverhead};
  internal::OutputSaved& answer = *saved.command.mutable_output_saved();
  *answer.mutable_key() = output.key();
  answer.set_replica(output.replica());
  answer.set_cursor(output.cursor());
  jobs_.journal().WhenDurable([this, id = job.id, saved = std::move(saved)] {
    untold_[id].push_back(saved);
    if (!next_turn_) next_turn_ = loop_.After(Duration::zero(), [this] { TakeTurn(); });
  });
}

void OutputKeeper::TellAll(JobId job) {
  if (const auto untold = untold_.extract(job)) {
    for (const Saved& saved : untold.mapped()) backend_.Send(saved.command);
  }
}

void OutputKeeper::StorePiece(JobRecord& job, JobRecord& whole, const internal::Output& output,
                              std::string_view piece) {
  const v1::Replica& replica = job.attempt().replicas(static_cast<int>(output.replica()));
  const uint64_t sequence = whole.status.last_log_sequence() + 1;
  whole.status.set_last_log_sequence(sequence);
  job.status.set_last_log_sequence(sequence);

  v1::LogChunk& chunk = jobs_.journal().Changes().logs.emplace_back(whole.id).chunk;
  chunk.set_sequence(sequence);
  if (job.is_task()) chunk.set_index(job.definition.task().index());
  chunk.set_attempt(output.key().attempt());
  chunk.set_role(replica.role());
  chunk.set_rank(replica.rank());
  chunk.set_stream(output.stream());
  chunk.set_data(std::string(piece));
  KeepWithinLimit(job, whole.id, chunk);
}

void OutputKeeper::KeepWithinLimit(JobRecord& job, JobId stored_under, const v1::LogChunk& chunk) {
  internal::OutputStatus& stored = *job.status.mutable_output();
  // What an earlier job left under the same index of an array is not this one's to remove.
  if (!stored.has_head()) stored.mutable_head()->set_last_sequence(chunk.sequence() - 1);
  // Most jobs print too little for the disk to be asked.
  const bool is_cramped = rules_.output_limit > kCrampedLimit &&
                          !FitsHead(chunk, kCrampedLimit, stored) &&
                          !jobs_.journal().CheckRoomForNewWork();
  const uint64_t limit = is_cramped ? kCrampedLimit : rules_.output_limit;
  Account(chunk, limit, stored);
  const uint64_t last_removed = TakeExcess(limit, chunk.data().size(), stored);
  if (last_removed == 0) return;

  LogCut cut{.job = stored_under, .after = stored.head().last_sequence()};
  cut.notice.set_sequence(last_removed);
  if (chunk.has_index()) cut.notice.set_index(chunk.index());
  cut.notice.set_stream(v1::LogChunk::err);
  const std::string why =
      is_cramped ? "the server's disk was nearly full. Print less, or ask an operator to free some"
                 : fmt::format(
                       "a job keeps {}, from its beginning and its end. Print less, or ask an "
                       "operator to raise limits.output",
                       FormatBytes(static_cast<int64_t>(limit)));
  cut.notice.set_data(fmt::format("\n{} bytes of output were removed up to here: {}\n",
                                  stored.removed_bytes(), why));
  jobs_.journal().Changes().log_cuts.push_back(std::move(cut));
  const std::string_view warning = is_cramped ? kCrampedWarning : kCutWarning;
  if (std::ranges::count(job.status.warnings(), warning) == 0) {
    job.status.add_warnings(std::string(warning));
  }
}

void OutputKeeper::TakeTurn() {
  for (size_t bytes = 0; bytes < kBytesPerTurn && !untold_.empty();) {
    auto next = untold_.upper_bound(last_told_);
    if (next == untold_.end()) next = untold_.begin();
    last_told_ = next->first;
    const Saved saved = std::move(next->second.front());
    next->second.pop_front();
    if (next->second.empty()) untold_.erase(next);
    bytes += saved.bytes;
    backend_.Send(saved.command);
  }
  if (untold_.empty()) return next_turn_.reset();
  // The pause lets what this turn sets free arrive, and be committed, before the next.
  next_turn_ =
      loop_.After(kBetweenTurns, [this] { jobs_.journal().WhenDurable([this] { TakeTurn(); }); });
}

}  // namespace berth::control
