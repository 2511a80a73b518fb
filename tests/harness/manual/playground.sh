#!/usr/bin/env bash
# playground.sh REPOSITORY BUILD FOLDER
#
# Runs FOLDER/script as a reader of the manual would: as ada, who may sudo, on a machine that has
# Berth's package. It needs root, and new mount, network, PID and UTS namespaces. Every write goes
# to memory and the only network is loopback, so nothing that a page does outlasts it.
set -euo pipefail
((BASHPID == 1)) || { echo "run this under unshare" >&2; exit 2; }

enter() {
  local repository=$1 build=$2 folder=$3 empty
  mkdir "$folder/memory"
  mount -t tmpfs memory "$folder/memory"
  cd "$folder/memory"
  mkdir root upper work
  mount -t overlay root -o lowerdir=/,upperdir=upper,workdir=work root
  mount -t proc proc root/proc
  mount --rbind /dev root/dev
  for empty in dev/shm tmp; do mount -t tmpfs empty "root/$empty"; done
  for empty in home run; do mount -t tmpfs -o mode=755 empty "root/$empty"; done
  mount --mkdir --bind -o ro "$repository" root/run/repository
  mount --mkdir --bind -o ro "$build" root/run/build
  install -m 644 "$folder/script" root/run/script
  exec chroot root /run/repository/tests/harness/manual/playground.sh --inside
}

install_berth() {
  local program
  rm -rf /etc/berth /var/lib/berth /var/lib/berth-agent /usr/local/bin/berth
  for program in berth berthd berth-shim; do
    install -D /dev/null "/usr/libexec/berth/$program"
    mount --bind "/run/build/$program" "/usr/libexec/berth/$program"
  done
  ln -sf ../libexec/berth/berth /usr/bin/berth
  install -m 644 packaging/systemd/berth-server.env /etc/default/berth-server
  install -m 600 packaging/systemd/berth-agent.env /etc/default/berth-agent
  install tests/harness/manual/systemctl.sh /usr/bin/systemctl
}

add_account() {
  local name=$1 id=$2 state=/home/$1/.local/state/berth
  sed -i "/^$name:/d" /etc/{passwd,group,shadow}
  echo "$name:x:$id:$id::/home/$name:/bin/bash" >>/etc/passwd
  echo "$name:x:$id:" >>/etc/group
  echo "$name:*:20000::::::" >>/etc/shadow
  mkdir -p "$state"
  echo 'machine: {cpu: 64, memory: 512Gi, gpus: 8, gpuType: h100}' >"$state/config.yaml"
  cp -r examples "/home/$name"
  chown -R "$id:$id" "/home/$name"
}

[[ $1 == --inside ]] || enter "$@"
# Only the overlay has this folder, so what follows cannot touch the real machine.
cd /run/repository
ip link set lo up
hostname workstation
echo '127.0.0.1 localhost workstation berth.example.com' >/etc/hosts
ln -sf python3 /usr/bin/python
install_berth
add_account ada 61001
add_account bo 61002
printf '%s\n' 'Defaults env_keep += BERTH_CONTAINER_ENGINE' 'ada ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada

exec setpriv --reuid ada --regid ada --init-groups \
  env -i -C /home/ada HOME=/home/ada USER=ada PATH=/usr/bin:/bin LANG=C.UTF-8 "TZ=$TZ" \
  BERTH_CONTAINER_ENGINE=none PYTHONPATH=/run/repository/python bash /run/script
