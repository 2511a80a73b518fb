// Runs the fault simulation. docs/testing.md describes it.

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "faults/world.h"

namespace berth::faults {
namespace {

constexpr const char* kUsage = R"(usage: fault_sim [--first SEED] [--seeds COUNT] [--keep-going]
       fault_sim --replay SEED

  --first SEED   begin with this seed (default 0)
  --seeds COUNT  run this many (default 1000), and print what happened in them
  --keep-going   do not stop at the first seed that fails a checker
  --replay SEED  run one, and print its trace

It exits with 1 if a checker fails.
)";

struct Options {
  uint64_t first = 0;
  uint64_t seeds = 1000;
  bool keep_going = false;
  bool replay = false;
};

std::optional<Options> ParseOptions(const std::vector<std::string_view>& words) {
  Options options;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view flag = words[i];
    if (flag == "--keep-going") {
      options.keep_going = true;
      continue;
    }
    const auto number = ++i < words.size() ? ParseNumber<uint64_t>(words[i]) : std::nullopt;
    if (!number) return std::nullopt;
    if (flag == "--first") {
      options.first = *number;
    } else if (flag == "--seeds" && *number > 0) {
      options.seeds = *number;
    } else if (flag == "--replay" && words.size() == 2) {
      options = {.first = *number, .seeds = 1, .replay = true};
    } else {
      return std::nullopt;
    }
  }
  return options;
}

// Made beforehand, since a signal handler may not format.
std::array<char, 64> last_words;
size_t last_words_size = 0;

void NameSeedOnCrash(uint64_t seed) {
  last_words_size =
      fmt::format_to(last_words.data(), "seed {}: crashed\n", seed) - last_words.data();
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) {
    std::signal(signal, [](int caught) {
      [[maybe_unused]] const ssize_t written =
          write(STDOUT_FILENO, last_words.data(), last_words_size);
      std::signal(caught, SIG_DFL);
      std::raise(caught);
    });
  }
}

int Simulate(const Options& options) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::function<void(std::string_view)> trace;
  if (options.replay) trace = [](std::string_view line) { fmt::print("{}", line); };
  Tally tally;
  uint64_t done = 0;
  uint64_t failed = 0;
  for (; done < options.seeds && (failed == 0 || options.keep_going); ++done) {
    const uint64_t seed = options.first + done;
    if (!options.replay) NameSeedOnCrash(seed);
    const Report report = RunWorld(seed, trace);
    tally += report.tally;
    if (!report.violations.empty()) ++failed;
    for (const auto& [checker, message] : report.violations) {
      fmt::print("seed {}: {}: {}\n", seed, checker, message);
    }
  }
  if (!options.replay) fmt::print("{}", tally.Table());
  fmt::print("{} of {} failed\n", failed, Count(static_cast<int64_t>(done), "seed"));
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace berth::faults

int main(int argc, char** argv) {
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (const auto options = berth::faults::ParseOptions(words)) {
    return berth::faults::Simulate(*options);
  }
  const bool is_asked = words.size() == 1 && words[0] == "--help";
  std::fputs(berth::faults::kUsage, is_asked ? stdout : stderr);
  return is_asked ? 0 : 2;
}
