"""The verbs and flags that the built programs have, and the commands that a script gives them."""

import functools
import itertools
import re
import shlex
import subprocess

from harness.server import BUILD

FLAGS_WITHOUT_A_VERB = {"--help", "--version", "--manual", "--complete"}
# How many operands come before a command, whose flags are its own.
_OPERANDS_BEFORE_COMMAND = {"run": 0, "submit": 0, "exec": 1}
# Programs that run the words which follow their own.
_WRAPPERS = {"sudo", "time", "env", "until", "while", "if", "do", "then", "kubectl"}


@functools.cache
def verbs() -> dict[str, dict[str, bool]]:
    """Each verb's flags, with whether they take a value. The verb "" has those that all share."""
    roff = subprocess.check_output([BUILD / "berth", "--manual"], text=True)
    found: dict[str, dict[str, bool]] = {}
    for part in roff.replace("\\-", "-").split("\n.SH ENVIRONMENT")[0].split("\n.SS berth "):
        name = re.match(r"(?:[a-z-]+ )*", part)
        assert name
        found[name[0].strip()] = {
            flag: "\\fI" in line
            for line in re.findall(r"^\.TP\n(.*)", part, re.MULTILINE)
            for flag in re.findall(r"\\fB(-.*?)\\fR", line)
        }
    return found


def split_verb(words: list[str]) -> tuple[str, list[str]]:
    """The verb, or "" if there is none, and the words after it."""
    while words[:1] in (["--state"], ["--server"]):
        words = words[2:]
    for length in (2, 1):
        if (name := " ".join(words[:length])) in verbs():
            return name, words[length:]
    return "", words


def misuse(words: list[str]) -> str | None:
    """What is wrong with the verb or the flags of `berth WORDS`. Capitals are placeholders."""
    verb, rest = split_verb(words)
    if not verb:
        groups = {name.split()[0] for name in verbs() if name}
        fine = not rest or rest[0].isupper() or rest[0] in FLAGS_WITHOUT_A_VERB
        return None if fine or (len(rest) == 1 and rest[0] in groups) else "there is no such verb"
    flags = verbs()[""] | verbs()[verb] | {"--help": False}
    operands = 0
    remaining = iter(rest)
    for word in remaining:
        if word == "--":
            break
        if word == "-" or not word.startswith("-"):
            if operands == _OPERANDS_BEFORE_COMMAND.get(verb):
                break
            operands += 1
            continue
        name, equals, _ = word.partition("=")
        for flag in [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]:
            if flag not in flags:
                return f"{verb} has no flag {flag}"
            if flags[flag] and not equals:
                next(remaining, None)
    return None


def commands_in(script: str) -> list[list[str]]:
    """The simple commands of a shell script, without assignments, redirections and wrappers."""
    script = re.sub(r"<<-? ?'?(\w+)'?(.*)\n(?s:.*?)^\1$", r"\2", script, flags=re.MULTILINE)
    # The lexer would take the line break for a part of a comment.
    lexer = shlex.shlex(script.replace("\\\n", " ").replace("\n", "\n;"), None, True, True)
    lexer.whitespace_split = True
    commands = []
    for is_break, group in itertools.groupby(lexer, lambda w: re.fullmatch(r"[;&|()]+", w)):
        words = list(itertools.takewhile(lambda word: not word.startswith(("<", ">")), group))
        words = list(itertools.dropwhile(lambda word: re.match(r"\w+=", word), words))
        if words and words[0] in _WRAPPERS and "berth" in words:
            words = _unwrapped(words)
        if words and not is_break:
            commands.append(words)
    return commands


def _unwrapped(words: list[str]) -> list[str]:
    # Elsewhere in these, berth is a namespace or a database.
    if words[0] == "kubectl":
        return words[words.index("--") + 1 :] if "--" in words else words
    if words[:3] == ["sudo", "-u", "postgres"]:
        return words
    return words[words.index("berth") :]
