#!/usr/bin/env bash
# usage: postgres.sh FOLDER [OPTIONS]
# Becomes a PostgreSQL server for tests, with its data and its socket in FOLDER, and no TCP port
# unless OPTIONS give one. The superuser `admin` needs no password on the socket. Exits
# with 127 if PostgreSQL is not installed.
set -euo pipefail
folder=$1
shift

# Debian keeps each version's programs off PATH.
initdb=$(find /usr/lib/postgresql -name initdb 2>/dev/null | sort -V | tail -n 1) || true
[[ $initdb ]] || initdb=$(command -v initdb) || exit 127
programs=$(dirname "$(readlink -f "$initdb")")

# PostgreSQL refuses to run as root.
as_owner=(env)
if ((EUID == 0)); then
  chown nobody "$folder"
  as_owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups --pdeathsig keep)
fi

cd "$folder"
if [[ ! -d data ]]; then
  "${as_owner[@]}" "$programs/initdb" --pgdata data --username admin --auth trust --encoding UTF8 \
    --no-locale --no-sync >/dev/null
  cat >data/pg_hba.conf <<'EOF'
local all admin trust
local all all scram-sha-256
host all all 127.0.0.1/32 scram-sha-256
EOF
fi
exec "${as_owner[@]}" "$programs/postgres" -D data -k "$folder" -c listen_addresses= -c port=5432 "$@"
