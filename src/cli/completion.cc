#include "cli/completion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "cli/flags.h"
#include "cli/verb_reference.h"

namespace berth::cli {
namespace {

// Words, with their meanings.
using Offers = std::map<std::string, std::string>;

// Follows a command line word by word.
class Completer {
 public:
  explicit Completer(std::vector<Verb> verbs) : verbs_(std::move(verbs)), flags_(FlagsOf({})) {}

  void Take(const std::string& word) {
    if (std::exchange(awaited_, nullptr) != nullptr || in_command_) return;
    if (word == "--") {
      in_command_ = true;
    } else if (word.starts_with('-')) {
      const Flag* flag = FindFlag(word);
      if (flag != nullptr && !flag->value.empty()) awaited_ = flag;
    } else if (operands_ > 0 || !TakeVerbWord(word)) {
      ++operands_;
      in_command_ =
          kind_ == Operands::kCommand || (kind_ == Operands::kOneAndCommand && operands_ > 1);
    }
  }

  Offers Offer(const std::string& begun) const {
    if (in_command_) return {};
    if (awaited_ != nullptr) return Choices(*awaited_, "");
    if (const size_t equals = begun.find('='); equals != std::string::npos) {
      const Flag* flag = FindFlag(begun.substr(0, equals));
      return flag == nullptr ? Offers() : Choices(*flag, begun.substr(0, equals + 1));
    }
    Offers offers;
    if (begun.starts_with('-')) {
      for (const Flag& flag : flags_) offers.emplace("--" + flag.LongName(), flag.help);
    } else if (operands_ == 0) {
      for (const Verb& verb : verbs_) {
        if (!verb.name.starts_with(prefix_)) continue;
        offers.emplace(Split(std::string_view(verb.name).substr(prefix_.size()), ' ')[0],
                       verb.summary);
      }
    }
    return offers;
  }

 private:
  static Offers Choices(const Flag& flag, const std::string& prefix) {
    Offers offers;
    for (const std::string& choice : flag.choices) offers.emplace(prefix + choice, "");
    return offers;
  }

  const Flag* FindFlag(std::string_view word) const {
    const auto found = std::ranges::find_if(flags_, [word](const Flag& flag) {
      return std::ranges::count(Split(flag.names, ','), word) > 0;
    });
    return found == flags_.end() ? nullptr : &*found;
  }

  bool TakeVerbWord(const std::string& word) {
    if (prefix_.empty() && word == "help") return true;
    const std::string name = prefix_ + word;
    const auto begins = [&name](const Verb& verb) {
      return (verb.name + " ").starts_with(name + " ");
    };
    if (std::ranges::none_of(verbs_, begins)) return false;
    prefix_ = name + " ";
    const auto verb = std::ranges::find(verbs_, name, &Verb::name);
    if (verb == verbs_.end()) return true;
    kind_ = verb->operands;
    VerbReference reference = ReferenceOf(*verb).value_or(VerbReference());
    flags_ = std::move(reference.flags);
    verbs_.insert(verbs_.end(), reference.inner_verbs.begin(), reference.inner_verbs.end());
    return true;
  }

  std::vector<Verb> verbs_;
  // The verb's words so far, each with a space after it.
  std::string prefix_;
  Operands kind_ = Operands::kNone;
  std::vector<Flag> flags_;
  // The flag whose value comes next.
  const Flag* awaited_ = nullptr;
  int operands_ = 0;
  bool in_command_ = false;
};

}  // namespace

std::string Completions(const std::vector<Verb>& verbs, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  Completer completer(verbs);
  for (const std::string& word : std::span(words).first(words.size() - 1)) completer.Take(word);
  std::string lines;
  for (const auto& [word, meaning] : completer.Offer(words.back())) {
    if (word.starts_with(words.back())) lines += fmt::format("{}\t{}\n", word, meaning);
  }
  return lines;
}

}  // namespace berth::cli
