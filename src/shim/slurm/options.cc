#include "shim/slurm/options.h"

#include <algorithm>

namespace berth::shim {
namespace {

// Each entry has its Fate under sbatch and under srun, or - where that has no such option; its
// letter, or -; then = if it needs a value, ? if it may have one, else -; and its name.
constexpr std::string_view kOptionTable =
    // What the job or the step is.
    "hmJ=job-name hhN=nodes hhn=ntasks hh-=ntasks-per-node hh-=tasks-per-node hh-=ntasks-per-gpu "
    "hhc=cpus-per-task hw-=cpus-per-gpu hm-=mincpus hw-=mem hw-=mem-per-cpu hw-=mem-per-gpu "
    "hh-=gres hhG=gpus hh-=gpus-per-node hh-=gpus-per-task hh-=gpu-bind hh-?exclusive "
    "hhO-overcommit hhm=distribution hht=time hmp=partition h-a=array hmd=dependency hm-?nice "
    "hhx=exclude hhw=nodelist hmC=constraint hm-=tmp hmb=begin h---requeue h---no-requeue "
    "hw-=signal hhD=chdir hhD=workdir hh-=export hho=output hhe=error hhi=input hh-=open-mode "
    "h--=kill-on-invalid-dep "
    // Only for steps.
    "-h--exact -h--overlap -hr=relative -hl-label -hu-unbuffered -hK?kill-on-bad-exit -hW=wait "
    "-h-=jobid -h-=mpi -hE-preserve-env -h-=cpu-bind -h-=cpu_bind -hI?immediate -mX-disable-status "
    "-m--quit-on-interrupt -m-=slurmd-debug -mT=threads -m-=msg-timeout -m-?resv-ports "
    "-m--whole "
    "-w-=accel-bind -r--multi-prog -w-?pty -r-?bcast -r-=bcast-exclude -r-?send-libs -r-?compress "
    "-r-=prolog -r-=epilog -r-=task-prolog -r-=task-epilog -r-=het-group -rZ-no-allocate "
    // Nothing to do.
    "m---parsable m---ignore-pbs m--=wait-all-nodes mms-oversubscribe mm--share mm--use-min-nodes "
    "mhQ-quiet mmv-verbose "
    // Accounting, mail and tuning.
    "wmA=account wmq=qos wm-=wckey wm-=comment wm-=mail-type wm-=mail-user wm-=acctg-freq "
    "wm-=profile wm-=mcs-label wmM=clusters wm-=cluster wm-=reservation wmL=licenses wm-=priority "
    "wm-=time-min wm-=prefer wm-=switches wm--contiguous wm--spread-job wm-=delay-boot "
    "wm-=extra w--?get-user-env ww-=hint ww-=threads-per-core ww-=cores-per-socket "
    "ww-=sockets-per-node wwB=extra-node-info ww-=ntasks-per-core ww-=ntasks-per-socket "
    "wwS=core-spec ww-=thread-spec ww-=cpu-freq ww-=gpu-freq ww-=power ww-=mem-bind "
    "ww-=gres-flags ww-=network ww-?propagate wwk?no-kill "
    // These change how the job runs.
    "rm-=deadline rmH-hold r-W-wait r--=wrap r--=batch r--=export-file rrF=nodefile rr-=uid "
    "rr-=gid rr-=bb rr-=bbf rr--reboot rr--test-only rr-?x11 rr-=cluster-constraint "
    "rr-=gpus-per-socket rr-=tres-per-task rr-=tres-bind rr-=container rr-=container-image "
    "rr-=container-mounts rr-=container-name rr-=container-workdir rr-=container-env "
    "rr--container-writable rr--container-mount-home rr--no-container-mount-home "
    "rr--container-remap-root rr--no-container-remap-root rr--container-entrypoint "
    "rr--no-container-entrypoint rhh-help rh--usage rhV-version ";

struct Spelling {
  char fate = '-';
  char letter = '-';
  char takes = '-';
  std::string_view name;
};

// One that matches `word` exactly, or else all that start with it.
std::vector<Spelling> FindSpellings(Program program, std::string_view word, bool is_letter) {
  std::vector<Spelling> found;
  for (std::string_view rest = kOptionTable; !rest.empty() && !word.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(' '));
    rest.remove_prefix(entry.size() + 1);
    const Spelling one{entry[program == Program::kSrun ? 1 : 0], entry[2], entry[3],
                       entry.substr(4)};
    if (one.fate == '-') continue;
    if (is_letter ? word != "-" && one.letter == word[0] : one.name == word) return {one};
    if (!is_letter && one.name.starts_with(word)) found.push_back(one);
  }
  return found;
}

// Reads one option from the start of `word`, which keeps what follows a letter without a value.
Outcome<Option> TakeOption(Program program, bool is_letter, std::string_view& word,
                           std::span<const std::string>& later) {
  const std::string_view name = word.substr(0, is_letter ? 1 : word.find('='));
  const std::string given = Quoted(Cat({is_letter ? "-" : "--", name}));
  const std::vector<Spelling> found = FindSpellings(program, name, is_letter);
  if (found.empty()) return Failure("there is no option " + given);
  if (found.size() > 1) {
    return Failure(Cat({given, " is ambiguous: write --", found[0].name, ", --", found[1].name,
                        " or whichever is meant"}));
  }
  const Spelling& spelling = found[0];
  Option option{spelling.name, "", static_cast<Fate>(spelling.fate)};
  word.remove_prefix(name.size());
  if (spelling.takes == '-') {
    if (is_letter || word.empty()) return option;
    return Failure(Cat({"--", spelling.name, " takes no value"}));
  }
  if (!word.empty()) {
    option.value = word.substr(is_letter ? 0 : 1);
    word = {};
  } else if (spelling.takes == '=') {
    if (later.empty()) return Failure(Cat({"--", spelling.name, " needs a value"}));
    option.value = later[0];
    later = later.subspan(1);
  }
  return option;
}

}  // namespace

Outcome<std::vector<Option>> TakeOptions(Program program, std::span<const std::string>& words) {
  std::vector<Option> options;
  while (!words.empty() && words[0].size() > 1 && words[0][0] == '-') {
    std::string_view word = words[0];
    words = words.subspan(1);
    if (word == "--") break;
    const bool is_letter = word[1] != '-';
    for (word.remove_prefix(is_letter ? 1 : 2); !word.empty();) {
      Outcome<Option> option = TakeOption(program, is_letter, word, words);
      if (!option) return Failure(option.error());
      if (option->name == "tasks-per-node") option->name = "ntasks-per-node";
      if (option->name == "workdir") option->name = "chdir";
      if (option->name == "cpu_bind") option->name = "cpu-bind";
      options.push_back(*std::move(option));
    }
  }
  return options;
}

Outcome<int64_t> ParseSlurmSeconds(std::string_view text) {
  for (const char* none : {"UNLIMITED", "unlimited", "INFINITE", "infinite", "-1"}) {
    if (text == none) return 0;
  }
  const size_t dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  const std::string_view clock = text.substr(dash + 1);
  const Words fields = Pieces(clock, ":");
  const auto days = has_days ? ParseCount(text.substr(0, dash)) : 0;
  bool valid = days && !fields.empty() && fields.size() <= 3 && Joined(fields, ":") == clock;
  int64_t seconds = int64_t{days.value_or(0)} * 86400;
  int64_t unit = has_days || fields.size() == 3 ? 3600 : 60;
  for (const std::string& field : fields) {
    const auto count = ParseCount(field);
    valid = valid && count;
    seconds += unit * count.value_or(0);
    unit /= 60;
  }
  if (valid) return seconds;
  return Failure(Quoted(text) + " is not a time: write minutes, 6:00:00 or 1-12:00:00");
}

Outcome<uint32_t> ParsePositive(std::string_view text) {
  constexpr uint32_t kMost = 1'000'000;
  const uint32_t count = ParseCount(text).value_or(0);
  if (count > 0 && count <= kMost) return count;
  return Failure(Quoted(text) + " is not a whole number from 1 to 1,000,000");
}

Outcome<uint32_t> ParseNodeCount(std::string_view text) {
  const size_t dash = text.find('-');
  Outcome<uint32_t> least = ParsePositive(text.substr(0, dash));
  if (!least || ParseCount(text.substr(dash + 1)) >= *least) return least;
  return Failure(Quoted(text) + " is not a number of nodes: write 4, or 2-4");
}

Outcome<GpuCount> ParseGpuCount(std::string_view text) {
  const size_t colon = text.find(':');
  const auto count = ParseCount(text.substr(colon + 1));
  if (!count || *count > 1'000'000) {
    return Failure(Quoted(text) + " is not a number of GPUs of one type: write 4, or a100:4");
  }
  return GpuCount{std::string(text.substr(0, colon == std::string_view::npos ? 0 : colon)), *count};
}

Outcome<GpuCount> ParseGres(std::string_view text) {
  if (text == "none" || text == "NONE") return GpuCount{};
  if (text.starts_with("gres:") || text.starts_with("gres/")) text.remove_prefix(5);
  if (text == "gpu") return GpuCount{"", 1};
  if (!text.starts_with("gpu:") || text.contains(',')) {
    return Failure(Quoted(text) + " is not GPUs of one type, as in gpu:4 or gpu:a100:4");
  }
  text.remove_prefix(4);
  const bool is_type = !text.contains(':') && text.find_first_not_of("0123456789.-") < text.size();
  if (is_type) return GpuCount{std::string(text), 1};
  return ParseGpuCount(text);
}

Outcome<bool> ParseIsCyclic(std::string_view distribution) {
  const std::string_view nodes = distribution.substr(0, distribution.find_first_of(":,"));
  if (nodes == "block" || nodes == "*" || nodes == "cyclic") return nodes == "cyclic";
  return Failure(Quoted(distribution) + " is not available: choose block or cyclic");
}

}  // namespace berth::shim
