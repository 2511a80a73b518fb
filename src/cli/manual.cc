#include "cli/manual.h"

#include <algorithm>

#include "base/text.h"
#include "base/version.h"
#include "cli/flags.h"
#include "cli/verb_reference.h"

namespace berth::cli {
namespace {

constexpr std::string_view kManualOpening = R"roff(.nh
.ad l
.SH NAME
berth \- batch scheduler for GPU clusters
.SH SYNOPSIS
.B berth
[\fB\-\-state\fR \fIFOLDER\fR | \fB\-\-server\fR \fIADDRESS\fR] \fIVERB\fR [\fIFLAGS\fR]
.SH DESCRIPTION
Berth keeps jobs in a durable, fairly ordered queue, starts each gang whole, and says why a job waits.
It runs them on this machine, on others, or on Kubernetes.
Without any set-up, the first
.B berth run
starts a server for you in the background.
.SH FLAGS
Every verb that asks a server takes these.
)roff";

constexpr std::string_view kManualClosing = R"roff(.SH ENVIRONMENT
.TP
.B BERTH_HOME
The state folder of a server on this machine.
Default: \fI$XDG_STATE_HOME/berth\fR, else \fI~/.local/state/berth\fR.
While that has no database, the service in \fI/var/lib/berth\fR is used if it answers.
.TP
.BR BERTH_SERVER ", " BERTH_TOKEN ", " BERTH_CA_FILE
A server elsewhere, the token for it, and the certificates to trust it by.
.TP
.B BERTH_TOKEN_FILE
A file that holds the token, in place of \fBBERTH_TOKEN\fR.
.TP
.B BROWSER
What \fBdashboard\fR and \fBdemo\fR open the page with. Default: \fBxdg\-open\fR, on a desktop.
.SH FILES
.TP
.I ~/.config/berth/servers.json
The servers and tokens that \fBberth login\fR has saved.
.SH EXIT STATUS
0 on success, 1 on a failure and 2 for wrong usage.
\fBrun\fR, \fBwait\fR and \fBexec\fR exit as the job or command did: with 124 at a time limit, 125 if
Berth itself failed, and 130 if the job was cancelled.
.SH SEE ALSO
The whole manual is installed in \fIshare/doc/berth\fR, as in \fI/usr/share/doc/berth/README.md\fR.
)roff";

// One line, which roff prints as it is and a user can paste.
std::string Roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      case '`': escaped += "\\(ga"; break;
      case '~': escaped += "\\(ti"; break;
      case '^': escaped += "\\(ha"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::string FlagInRoff(const Flag& flag) {
  std::vector<std::string> names;
  for (const std::string_view name : Split(flag.names, ',')) {
    names.push_back(fmt::format("\\fB{}\\fR", Roff(name)));
  }
  return fmt::format(".TP\n{}{}\n{}\n", Join(names, ", "),
                     flag.value.empty() ? "" : fmt::format(" \\fI{}\\fR", Roff(flag.value)),
                     Roff(flag.help));
}

std::string VerbInRoff(const Verb& verb, const VerbReference& reference) {
  std::string roff = fmt::format(".SS berth {} {}\n{}.\n", Roff(verb.name), Roff(reference.usage),
                                 Roff(verb.summary));
  for (const Flag& flag : verb.act == nullptr ? reference.flags : verb.flags) {
    if (!flag.heading.empty()) roff += fmt::format(".PP\n{}:\n", Roff(flag.heading));
    if (flag.LongName() != "help") roff += FlagInRoff(flag);
  }
  if (reference.notes.empty()) return roff;
  roff += ".PP\n";
  for (const std::string_view line : Split(reference.notes, '\n')) {
    roff += line.empty()            ? ".PP\n"
            : line.starts_with(' ') ? fmt::format(".EX\n{}\n.EE\n", Roff(line))
                                    : Roff(line) + "\n";
  }
  return roff;
}

}  // namespace

Result<std::string> Manual(std::vector<Verb> verbs) {
  std::string roff = fmt::format(".TH BERTH 1 \"\" \"Berth {}\"\n{}", kVersion, kManualOpening);
  for (const Flag& flag : FlagsOf({})) roff += FlagInRoff(flag);
  roff += ".SH VERBS\n";
  for (auto verb = verbs.begin(); verb != verbs.end(); ++verb) {
    BERTH_ASSIGN(const VerbReference reference, ReferenceOf(*verb));
    roff += VerbInRoff(*verb, reference);
    for (const Verb& inner : reference.inner_verbs) {
      if (std::ranges::count(verbs, inner.name, &Verb::name) > 0) continue;
      verb = verbs.insert(verb + 1, inner) - 1;
    }
  }
  return roff.append(kManualClosing);
}

}  // namespace berth::cli
