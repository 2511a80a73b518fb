#compdef berth
# Completion for zsh. berth itself knows its verbs and flags.

local line
local -a offers
for line in ${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
  offers+=("${${line/$'\t'/:}%:}")
done
if (($#offers)); then
  _describe berth offers
else
  _files
fi
