#include "demo/script.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/text.h"

namespace berth::demo {
namespace {

using std::chrono::seconds;

constexpr seconds kUsualLength(15);
constexpr int64_t kMostSeconds = 1'000'000'000;
constexpr int64_t kMostLinesAtOnce = 12;
constexpr int64_t kStepsBetweenCheckpoints = 600;
constexpr double kFailureRate = 0.07;

// Steps are the questions from 0 up.
enum Question : int64_t { kFails = -1, kWhen = -2, kWho = -3, kHow = -4, kPace = -5 };

constexpr const char* kOutOfGpuMemory = R"(Traceback (most recent call last):
  File "/workspace/trainer.py", line 212, in step
    loss.backward()
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.12 GiB
)";
constexpr const char* kDiverged = R"(Traceback (most recent call last):
  File "/workspace/trainer.py", line 219, in step
    check_finite(loss)
FloatingPointError: the loss is nan
)";

// SplitMix64's finaliser.
uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

// The number that follows `word`.
std::optional<int64_t> NumberAfter(std::string_view word, std::string_view command) {
  const std::vector<std::string_view> words = Split(command, ' ');
  const auto found = std::ranges::find(words, word);
  if (words.end() - found < 2) return std::nullopt;
  const std::string_view next = found[1].substr(0, found[1].find(';'));
  const std::optional<int64_t> number = ParseNumber<int64_t>(next);
  return number && *number >= 0 ? std::optional(std::min(*number, kMostSeconds)) : std::nullopt;
}

}  // namespace

Script::Script(const internal::Start& start, uint64_t seed)
    : seed_(Mix(Mix(Mix(seed) + start.key().job()) + start.key().attempt())),
      command_(fmt::to_string(fmt::join(start.roles(0).spec().command(), " "))),
      replicas_(start.replicas_size()),
      steps_(NumberAfter(kStepsFlag, command_).value_or(0)),
      length_(NumberAfter("sleep", command_).value_or(kUsualLength.count())) {
  if (trains()) {
    PlanTraining(start);
  } else {
    ending_.exit_code = static_cast<int>(NumberAfter("exit", command_).value_or(0) % 256);
  }
}

void Script::PlanTraining(const internal::Start& start) {
  const int64_t attempt = start.key().attempt();
  first_step_ =
      steps_ * attempt / (attempt + 2) / kStepsBetweenCheckpoints * kStepsBetweenCheckpoints;
  length_ = seconds(steps_ - first_step_);
  // An array fails if any task does.
  if (Chance(kFails) >= kFailureRate / (start.has_task() ? 10 : 1)) {
    ending_.last_words = fmt::format("\033[32mdone\033[0m after {} steps\n", steps_);
    return;
  }
  length_ = seconds(std::lround(Chance(kWhen) * ToSeconds(length_)));
  ending_.replica = static_cast<uint32_t>(Chance(kWho) * start.roles(0).spec().replicas());
  const double how = Chance(kHow);
  ending_.cause = how < 0.2 ? internal::Ended::OUT_OF_MEMORY : internal::Ended::EXITED;
  ending_.exit_code = how < 0.2 ? 137 : 1;
  ending_.last_words = how < 0.2 ? "Killed\n" : how < 0.65 ? kOutOfGpuMemory : kDiverged;
}

double Script::Chance(int64_t question) const {
  return std::ldexp(static_cast<double>(Mix(seed_ + question) >> 11U), -53);
}

std::string Script::Opening(const internal::Start::Replica& replica) const {
  std::string text = fmt::format("rank {} is on {}", replica.rank(), replica.node());
  if (!replica.devices().empty())
    text += fmt::format(", with GPUs {}", fmt::join(replica.devices(), ","));
  text += '\n';
  if (replica.role() != 0 || replica.rank() != 0) return text;
  text = fmt::format("[simulated] Nothing is executed. This job only pretends to run: {}\n{}",
                     Printable(command_), text);
  if (!trains()) return text;
  if (replicas_ > 1) text += fmt::format("NCCL INFO connected all {} ranks\n", replicas_);
  text += "loading shards 0/64\rloading shards 32/64\rloading shards 64/64\n";
  if (first_step_ > 0)
    text += fmt::format("resuming from the checkpoint of step {}\n", first_step_);
  return text;
}

std::string Script::Progress(seconds from, seconds until) const {
  const int64_t last = std::min(until, length_).count();
  const int64_t gap = last - from.count();
  if (gap <= 0) return "";
  if (!trains()) return fmt::format("pretending for {} of {} seconds\n", last, length_.count());
  const int64_t lines = std::clamp<int64_t>(gap / 5, 1, kMostLinesAtOnce);
  std::string text;
  int64_t before = first_step_ + from.count();
  for (int64_t line = 1; line <= lines; ++line) {
    const int64_t step = first_step_ + from.count() + gap * line / lines;
    const int64_t checkpoint = step - step % kStepsBetweenCheckpoints;
    if (checkpoint > std::exchange(before, step)) {
      text += fmt::format("\033[36msaved\033[0m checkpoints/step-{}.pt\n", checkpoint);
    }
    text += TrainingLine(step);
  }
  return text;
}

std::string Script::TrainingLine(int64_t step) const {
  const double part = static_cast<double>(step) / static_cast<double>(steps_);
  const double noise = Chance(step) - 0.5;
  const double loss = 1.7 + 7.5 / (1 + 40 * part) + 0.06 * noise;
  const double rate = 3e-4 * (0.55 + 0.45 * std::cos(std::numbers::pi * part));
  const double pace = (40 + 25 * Chance(kPace) + 2 * noise) * static_cast<double>(replicas_);
  return fmt::format("step {}/{}  loss {:.4f}  lr {:.2e}  {:.1f}k samples/s\n", step, steps_, loss,
                     rate, pace);
}

}  // namespace berth::demo
