#include "shim/gang/scontrol.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>

#include "shim/gang/address.h"
#include "shim/gang/furnishing.h"
#include "shim/gang/posix.h"
#include "shim/slurm/hostlist.h"
#include "shim/slurm/layout.h"
#include "shim/slurm/naming.h"

namespace berth::shim {
namespace {

// The record of a job grows with each attempt.
constexpr uint32_t kMostRequeues = 1000;
constexpr int64_t kSecondsInDay = 86400;

// Slurm takes any start of a word that is long enough, in either case.
bool Abbreviates(std::string_view given, std::string_view word, size_t least) {
  const auto same = [](char one, char other) { return (one | 0x20) == (other | 0x20); };
  return given.size() >= least && std::ranges::equal(given, word.substr(0, given.size()), same);
}

bool IsOwnJob(const Card& card, std::string_view id) {
  return id == Decimal(card.job) ||
         (card.array != 0 && id == Cat({Decimal(card.array), "_", Decimal(card.index)}));
}

Failure NotOwnJob(const Card& card) {
  return Failure(
      Cat({"a job can name only itself, ", Decimal(card.job), "; for others use berth"}));
}

std::string TimeOfDay(int64_t seconds) {
  return Cat({Decimal(seconds / 3600 % 24, 2), ":", Decimal(seconds / 60 % 60, 2), ":",
              Decimal(seconds % 60, 2)});
}

std::string SlurmSpan(int64_t seconds) {
  const int64_t days = seconds / kSecondsInDay;
  return (days > 0 ? Decimal(days) + "-" : "") + TimeOfDay(seconds);
}

// In UTC.
std::string SlurmDate(int64_t seconds) {
  const std::chrono::year_month_day day(
      std::chrono::sys_days(std::chrono::days(seconds / kSecondsInDay)));
  return Cat({Decimal(static_cast<int>(day.year())), "-",
              Decimal(static_cast<unsigned>(day.month()), 2), "-",
              Decimal(static_cast<unsigned>(day.day()), 2), "T", TimeOfDay(seconds)});
}

std::string SpanToEnd(const Card& card, int64_t from) {
  return card.end_seconds == 0 ? "UNLIMITED"
                               : SlurmSpan(std::max<int64_t>(card.end_seconds - from, 0));
}

// By its letter in a format of squeue's.
std::optional<std::string> JobField(const Briefing& briefing, char letter) {
  const Card& card = briefing.card;
  const int64_t now = time(nullptr);
  switch (letter) {
    case 'i': return Decimal(card.job);
    case 'j': return card.name;
    case 'u': return card.owner;
    case 'P': return card.queue;
    case 'T': return "RUNNING";
    case 'D': return Decimal(card.replicas());
    case 'N': return FoldHostlist(briefing.names);
    case 'S': return SlurmDate(card.start_seconds);
    case 'e': return card.end_seconds == 0 ? "Unknown" : SlurmDate(card.end_seconds);
    case 'M': return SlurmSpan(std::max<int64_t>(now - card.start_seconds, 0));
    case 'l': return SpanToEnd(card, card.start_seconds);
    case 'L': return SpanToEnd(card, now);
    default: return std::nullopt;
  }
}

// The same letters, each with the name that --Format has for it.
constexpr std::string_view kJobFieldNames =
    "iJOBID jNAME uUSERNAME PPARTITION TSTATE DNUMNODES NNODELIST SSTARTTIME eENDTIME MTIMEUSED "
    "lTIMELIMIT LTIMELEFT";

std::string JobFieldName(char letter) {
  for (const std::string& known : Pieces(kJobFieldNames, " ")) {
    if (known[0] == letter) return known.substr(1);
  }
  return "";
}

// "TimeLeft:12,State" becomes "%L %T".
std::string FormatOfNames(std::string_view names) {
  Words fields = Pieces(names, ",");
  for (std::string& field : fields) {
    const std::string name = field.substr(0, field.find(':'));
    field = "%?";
    for (const std::string& known : Pieces(kJobFieldNames, " ")) {
      if (Abbreviates(name, known.substr(1), known.size() - 1)) field[1] = known[0];
    }
  }
  return Joined(fields, " ");
}

// Widths are passed over.
Outcome<std::string> FormatOwnJob(const Briefing& briefing, std::string_view format,
                                  bool has_title) {
  std::string title;
  std::string line;
  for (size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '%') {
      title += format[at];
      line += format[at];
      continue;
    }
    at = format.find_first_not_of(".0123456789", at + 1);
    const auto value = at < format.size() ? JobField(briefing, format[at]) : std::nullopt;
    if (!value) return Failure("under Berth it knows only %i %j %u %P %T %D %N %S %e %M %l and %L");
    title += JobFieldName(format[at]);
    line += *value;
  }
  return (has_title ? title + "\n" : "") + line + "\n";
}

Words DescribeOwnJob(const Briefing& briefing) {
  const Card& card = briefing.card;
  const auto field = [&briefing](char letter) { return JobField(briefing, letter).value_or(""); };
  const std::string& script = briefing.command[0];
  const std::string output = card.output.empty() ? "/dev/stdout" : BatchFile(briefing, card.output);
  return {Cat({"JobId=", Decimal(card.job), " JobName=", card.name}),
          Cat({"UserId=", card.owner, "(", Decimal(getuid()), ")"}),
          "JobState=RUNNING Reason=None",
          Cat({"Requeue=", card.requeue ? "1" : "0", " Restarts=", Decimal(card.attempt)}),
          Cat({"RunTime=", field('M'), " TimeLimit=", field('l')}),
          Cat({"StartTime=", field('S'), " EndTime=", field('e')}),
          "Partition=" + card.queue,
          "NodeList=" + FoldHostlist(briefing.names),
          "BatchHost=" + briefing.names[0],
          Cat({"NumNodes=", Decimal(card.replicas()),
               " NumCPUs=", Decimal(uint64_t{card.replicas()} * CpusOnNode(card))}),
          Cat({"Command=", script[0] == '/' ? "" : card.submit_folder + "/", script}),
          "WorkDir=" + briefing.start_folder,
          "StdErr=" + (card.error.empty() ? output : BatchFile(briefing, card.error)),
          "StdOut=" + output};
}

Outcome<std::string> DescribeOwnNodes(const Briefing& briefing, const Words& names,
                                      std::string_view separator) {
  const Card& card = briefing.card;
  std::string text;
  for (const std::string& name : names) {
    const std::optional<uint32_t> rank =
        FindNode(card, briefing.names, briefing.hostnames, name, briefing.rank);
    if (!rank) return Failure(Quoted(name) + " is none of the job's nodes");
    const std::string& host = card.hosts[*rank];
    text += Cat({"NodeName=", name, separator, "CPUTot=", Decimal(CpusOnNode(card)), separator,
                 "Gres=gpu:", Decimal(card.gpus), separator,
                 "NodeAddr=", Resolve(host).value_or(host), " NodeHostName=", name, "\n"});
  }
  return text;
}

Outcome<std::string> Show(const Briefing& briefing, std::string_view what, const Words& given,
                          std::string_view separator) {
  if (Abbreviates(what, "jobid", 1) || Abbreviates(what, "jobs", 1)) {
    if (!given.empty() && !IsOwnJob(briefing.card, given[0])) return NotOwnJob(briefing.card);
    return Joined(DescribeOwnJob(briefing), separator) + "\n";
  }
  Outcome<Words> names = given.empty() ? briefing.names : ExpandHostlist(Joined(given, ","));
  if (!names) return Failure(names.error());
  if (Abbreviates(what, "hostnames", 5)) return Joined(*names, "\n") + "\n";
  if (Abbreviates(what, "hostlist", 5)) return FoldHostlist(*names) + "\n";
  if (Abbreviates(what, "nodes", 1)) return DescribeOwnNodes(briefing, *names, separator);
  return Failure("under Berth it shows only hostnames, hostlist, job and node");
}

// "USR1", "SIGUSR1" or "10".
std::optional<uint32_t> ParseSignal(std::string_view text) {
  if (Abbreviates(text.substr(0, 3), "SIG", 3)) text.remove_prefix(3);
  for (int signal = 1; signal <= SIGSYS; ++signal) {
    const std::string_view name = sigabbrev_np(signal);
    if (text == Decimal(signal) || Abbreviates(text, name, name.size())) return signal;
  }
  return std::nullopt;
}

Outcome<int> TellLeader(const Briefing& briefing, Packet::Kind kind,
                        std::span<const std::string> jobs, uint32_t signal = 0) {
  if (jobs.size() != 1 || !IsOwnJob(briefing.card, jobs[0])) return NotOwnJob(briefing.card);
  Wire leader = briefing.CallLeader();
  leader.Send(kind, signal);
  if (leader.Await()) return 0;
  return Failure("cannot reach the job's first replica");
}

}  // namespace

Outcome<int> Scontrol(const Briefing& briefing, std::span<const std::string> words) {
  Words given;
  bool one_line = false;
  for (const std::string& word : words) {
    one_line = one_line || word == "-o" || word == "--oneliner";
    if (word.starts_with('-')) continue;
    // As in "node=gpu1".
    for (std::string& piece : Pieces(word, "=")) given.push_back(std::move(piece));
  }
  if (given.size() >= 2 && Abbreviates(given[0], "show", 2)) {
    const Outcome<std::string> text =
        Show(briefing, given[1], {given.begin() + 2, given.end()}, one_line ? " " : "\n   ");
    if (!text) return Failure(text.error());
    return WriteFully(STDOUT_FILENO, *text) ? 0 : 1;
  }
  if (given.empty() || !Abbreviates(given[0], "requeue", 3)) {
    return Failure("under Berth it has only `show` and `requeue`");
  }
  if (!briefing.card.requeue) return Failure("the job has --no-requeue");
  if (briefing.card.attempt >= kMostRequeues) return Failure("the job has had 1,000 attempts");
  const bool has_key = given.size() == 3 && Abbreviates(given[1], "jobid", 3);
  return TellLeader(briefing, Packet::Kind::kRequeue, std::span(given).subspan(has_key ? 2 : 1));
}

Outcome<int> Squeue(const Briefing& briefing, std::span<const std::string> words) {
  std::string job;
  std::string format = "%i %P %j %u %T %M %D %N";
  bool has_title = true;
  for (size_t i = 0; i < words.size(); ++i) {
    std::string word = words[i] == "--noheader" ? "-h" : words[i];
    if (word.starts_with("-h")) {
      has_title = false;
      if (word.erase(1, 1) == "-") continue;
    }
    const bool is_long = word.starts_with("--");
    const std::string option = word.substr(0, is_long ? word.find('=') : 2);
    std::string value = word.substr(std::min(word.size(), option.size() + (is_long ? 1 : 0)));
    if (option == word && i + 1 < words.size()) value = words[++i];
    if (option == "-j" || option == "--job" || option == "--jobs") {
      job = value;
    } else if (option == "-o" || option == "--format") {
      format = value;
    } else if (option == "-O" || option == "--Format") {
      format = FormatOfNames(value);
    } else {
      return Failure("under Berth it takes only --jobs, --noheader, --format and --Format");
    }
  }
  if (!IsOwnJob(briefing.card, job)) return NotOwnJob(briefing.card);
  const Outcome<std::string> text = FormatOwnJob(briefing, format, has_title);
  if (!text) return Failure(text.error());
  return WriteFully(STDOUT_FILENO, *text) ? 0 : 1;
}

Outcome<int> Scancel(const Briefing& briefing, std::span<const std::string> words) {
  Words jobs;
  std::string name = "KILL";
  bool to_script = false;
  bool to_steps = true;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) {
      jobs.push_back(word);
    } else if (word == "-b" || word == "--batch" || word == "-f" || word == "--full") {
      to_script = true;
      to_steps = word.contains('f');
    } else if (word == "-s" || word == "--signal") {
      name = ++i < words.size() ? words[i] : "";
    } else if (word.starts_with("-s") || word.starts_with("--signal=")) {
      name = word.substr(word[1] == 's' ? 2 : word.find('=') + 1);
    } else {
      return Failure("under Berth it takes only --signal, --batch and --full");
    }
  }
  const std::optional<uint32_t> signal = ParseSignal(name);
  if (!signal) return Failure(Quoted(name) + " is not a signal: write USR1, or its number");
  if (*signal == SIGKILL) return TellLeader(briefing, Packet::Kind::kCancel, jobs);
  Outcome<int> told = 0;
  if (to_steps) told = TellLeader(briefing, Packet::Kind::kSignalSteps, jobs, *signal);
  if (told && to_script) told = TellLeader(briefing, Packet::Kind::kSignalScript, jobs, *signal);
  return told;
}

}  // namespace berth::shim
