# shellcheck shell=bash
# Completion for bash. berth itself knows its verbs and flags.

_berth() {
  local line=${COMP_LINE:0:COMP_POINT} words offer
  # COMP_WORDS would also be split at each : and =.
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  COMPREPLY=()
  while IFS=$'\t' read -r offer _; do
    COMPREPLY+=("${offer#*=}")
  done < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
}

complete -o default -F _berth berth
