#!/usr/bin/env bash
# systemctl enable --now UNIT, or start, restart or stop UNIT
#
# Stands in for systemd in the playground: it runs the ExecStart of one of Berth's own unit files.
# As the server's unit does, it waits until a server answers.
set -euo pipefail
unit=${*: -1}
file=/run/repository/packaging/systemd/$unit.service.in
[[ -f $file && $* =~ ^(enable\ --now|start|restart|stop)\ $unit$ ]] || { echo "no stand-in for: $*" >&2; exit 2; }

if [[ -f /run/$unit.pid ]]; then
  [[ $1 == restart || $1 == stop ]] || exit 0
  kill "$(cat "/run/$unit.pid")"
  flock "/run/$unit.lock" rm "/run/$unit.pid"
fi
[[ $1 != stop ]] || exit 0

set -a
# shellcheck source=/dev/null
source <(sed -n 's/^Environment=//p' "$file") && source "/etc/default/$unit"
start=$(sed -n 's|^ExecStart="@programs@|"/usr/libexec/berth|p' "$file")
flock --close "/run/$unit.lock" sh -c "echo \$\$ >/run/$unit.pid; exec $start" &>>"/run/$unit.log" &
until [[ -s /run/$unit.pid ]] && { [[ $unit != *server ]] || berth nodes --state /var/lib/berth &>/dev/null; }; do
  kill -0 $! 2>/dev/null || { cat "/run/$unit.log"; exit 1; }
  sleep 0.05
done
