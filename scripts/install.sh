# shellcheck shell=bash
# Installs what the other scripts need, saying what first. They source this file.

TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/berth

say() { echo "berth: $*" >&2; }
die() { say "$*"; exit 1; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "run this as root, then try again: $*"
  fi
}

# install_packages NAME...: Debian packages, of which only the missing ones are touched.
install_packages() {
  local name missing=()
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so these are taken to be installed: $*"
    return
  fi
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  say "installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-remove --no-install-recommends "${missing[@]}" >/dev/null
}

# install_from_conda NAME PACKAGE...: into $TOOLS/NAME. Fails if there is no conda of any kind.
install_from_conda() {
  local prefix=$TOOLS/$1 conda
  shift
  [[ $(cat "$prefix/.berth-packages" 2>/dev/null) != "$*" ]] || return 0
  conda=$(command -v micromamba || command -v conda) || return 1
  say "installing from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null &&
    echo "$*" >"$prefix/.berth-packages"
}

install_for_build() {
  local boost=boost json=boost-json
  # Debian 12's default Boost is too old.
  if grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    boost=boost1.81 json=boost-json1.81
  fi
  install_packages g++ cmake ninja-build pkgconf ccache mold protobuf-compiler "lib$boost-dev" \
    "lib$json-dev" libcli11-dev libcurl4-openssl-dev libfmt-dev libgrpc++-dev libprotobuf-dev \
    libsqlite3-dev libssl-dev libyaml-cpp-dev zlib1g-dev libmimalloc-dev \
    liblz4-dev libpq-dev libnghttp2-dev prometheus-cpp-dev
}

install_for_test_build() {
  install_for_build
  install_packages libbenchmark-dev libgmock-dev libgtest-dev
}

install_for_tests() {
  install_for_test_build
  install_packages git openssl procps python3-grpcio python3-protobuf python3-pytest python3-torch \
    python3-kubernetes python3-pytest-xdist python3-websocket python3-yaml
  # The tests start servers of their own, with any version's programs.
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_packages postgresql
  install_packages prometheus
  install_packages chromium chromium-driver python3-selenium
  install_packages libmpich-dev libopenmpi-dev mpich openmpi-bin
  # Only the API schemas in its source are read, so it needs none of its dependencies.
  install_packages python3-jsonschema
  install_from_conda clearml --no-deps clearml=2.1.3 ||
    say "ClearML's API schemas are missing: install micromamba or conda"
  # The Python client's wheel.
  install_packages python3-pip python3-setuptools python3-venv python3-wheel
  # The manual's examples.
  install_packages curl python3-markdown-it sudo
  # The package and the shells' completions.
  install_packages dpkg-dev fish lintian man-db systemd zsh
  # Containers, and the cluster of real kubelets, need root.
  if ((EUID == 0)); then
    install_packages busybox-static containernetworking-plugins docker-registry iproute2 iptables nftables
    # Docker's own package has these two, and conflicts with Debian's.
    command -v containerd >/dev/null || install_packages containerd runc
    install_packages munge podman slurm-client slurmctld slurmd
  fi
  if [[ ${K8S_BIN:-} ]]; then return; fi
  if install_from_conda kubernetes kubernetes-{server,client,node}=1.34.3 kubernetes-helm etcd coredns; then
    export K8S_BIN=$TOOLS/kubernetes/bin
  else
    say "Kubernetes' programs are missing: set K8S_BIN, or install micromamba or conda"
  fi
}
