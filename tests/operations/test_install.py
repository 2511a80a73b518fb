"""Berth as it is installed: by cmake into a prefix, and by dpkg into a private root."""

import os
import re
import subprocess

import pytest

from harness import BUILD, REPOSITORY, need

ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "BERTH_CONTAINER_ENGINE": "none", "LANG": "C.UTF-8"}
# All that a script mounts or starts ends with it.
APART = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def run(*command, env=None, **options):
    done = subprocess.run(
        command,
        env=ENV | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install") / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", folder, env={"PATH": os.environ["PATH"]})
    return folder


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    env = {"PATH": os.environ["PATH"], "DPKG_DEB_COMPRESSOR_TYPE": "none"}
    folder = tmp_path_factory.mktemp("package")
    return run(REPOSITORY / "packaging/make-deb.sh", BUILD, folder, env=env).stdout.strip()


def verbs(prefix):
    overview = run(prefix / "bin/berth", "--help").stdout.split("Verbs:\n")[1].split("\n\n")[0]
    return [re.split(r"\s\s+", line.strip())[0] for line in overview.splitlines()]


def test_a_prefix_runs_a_job_through_a_link_without_the_checkout(prefix, tmp_path):
    need(os.geteuid() == 0, "hiding the checkout needs root")
    (tmp_path / "berth").symlink_to(prefix / "bin/berth")
    script = """
        mount -t tmpfs none "$1" && mount -t tmpfs none "$2"
        berth run -f "$3/share/doc/berth/examples/hello.yaml" >hello
        berth run --sync "$3/share/doc/berth/docs" \\
            --command 'head -1 cli.md; readlink /proc/$PPID/exe'
        berth server stop
    """
    env = {"PATH": f"{tmp_path}:{ENV['PATH']}", "BERTH_HOME": str(tmp_path / "state")}
    done = run(*APART, "sh", "-ec", script, "sh", BUILD, REPOSITORY, prefix, env=env, cwd=tmp_path)
    title = (REPOSITORY / "docs/cli.md").read_text().splitlines()[0]
    assert done.stdout.splitlines() == [title, f"{prefix}/libexec/berth/berth-shim"]
    assert len((tmp_path / "hello").read_text().splitlines()) == 4
    assert os.listdir(prefix / "bin") == ["berth"]


def test_the_units_of_a_prefix_are_sound(prefix):
    units = sorted((prefix / "lib/systemd/system").iterdir())
    assert [unit.name for unit in units] == ["berth-agent.service", "berth-server.service"]
    done = run("systemd-analyze", "verify", *units, env={"MANPATH": str(prefix / "share/man")})
    assert "berth" not in done.stderr
    assert all("\nKillMode=process\n" in unit.read_text() for unit in units)


def test_the_manual_has_every_verb_and_flag(prefix):
    shown = run(
        "man", "--warnings", "-l", prefix / "share/man/man1/berth.1", env={"MANWIDTH": "200"}
    )
    assert shown.stderr == ""
    sections = re.split(r"^   berth (.*?) \[FLAGS\].*$", shown.stdout, flags=re.MULTILINE)
    text_of = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert "config check" in text_of
    assert shown.stdout.count("BERTH_TOKEN_FILE") == 1
    for verb in verbs(prefix):
        help_text = run(prefix / "bin/berth", *verb.split(), "--help").stdout
        for flag in re.findall(r"^ +(?:-\w, ?)?(--[\w-]+)", help_text.split("Example")[0], re.M):
            assert flag in sections[0] + text_of[verb], verb


def in_bash(prefix, line):
    script = (
        """source "$1"; COMP_LINE=$2 COMP_POINT=${#2}; _berth; printf '%s\\n' "${COMPREPLY[@]}" """
    )
    return ["bash", "-c", script, "-", prefix / "share/bash-completion/completions/berth", line]


def in_zsh(prefix, line):
    # The two functions that need a terminal are replaced.
    script = """
        fpath=($1 $fpath); autoload _berth
        _describe() { print -rl -- ${${(P)2}%%:*} }; _files() { : }
        words=("${(@s: :)2}"); CURRENT=$#words; _berth
    """
    return ["zsh", "-fc", script, "-", prefix / "share/zsh/site-functions", line]


def in_fish(prefix, line):
    completions = prefix / "share/fish/vendor_completions.d/berth.fish"
    script = "source $argv[1]; complete --do-complete $argv[2]"
    return ["fish", "--no-config", "-c", script, completions, line]


@pytest.mark.parametrize("shell", [in_bash, in_zsh, in_fish])
def test_shells_complete_verbs_flags_and_choices(prefix, shell, tmp_path):
    (empty := tmp_path / "empty").mkdir()

    def offers(line):
        env = {"PATH": f"{prefix}/bin:{ENV['PATH']}", "HOME": str(tmp_path)}
        lines = run(*shell(prefix, line), env=env, cwd=empty).stdout.splitlines()
        return sorted(line.split("\t")[0].split("=")[-1] for line in lines if line)

    assert offers("berth ") == sorted({verb.split()[0] for verb in verbs(prefix)})
    assert offers("berth --server host:8420 nodes dr") == ["drain"]
    assert offers("berth submit -r 2 --gpu-t") == ["--gpu-type"]
    assert offers("berth usage -o ") == ["csv", "json", "table"]
    assert offers("berth ls --output=j") == ["json"]
    assert offers("berth server --tls") == ["--tls-cert", "--tls-key"]
    assert offers("berth config ") == ["check"]
    assert offers("berth run python --gpu") == []


# An overlay of this machine's root, in which neither the checkout nor a running systemd is found.
IN_PRIVATE_ROOT = """
    mount -t tmpfs none "$1"
    cd "$1"
    mkdir upper work root
    mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
    for hidden in "$2" "$3" /run /tmp; do
        mkdir -p "root$hidden"
        mount -t tmpfs none "root$hidden"
    done
    mount --rbind /dev root/dev
    mount -t proc none root/proc
    cp "$4" root/tmp/berth.deb
    exec chroot root bash -euxc "$5"
"""

LIFE_OF_A_PACKAGE = r"""
    cd /tmp
    export BERTH_HOME=/var/lib/berth
    as_user() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
    setting() { sed -n "s/^$1=-\?//p" /lib/systemd/system/berth-server.service | sed 's/\$\$/$/g'; }
    # What systemd would run.
    start() {
        source /etc/default/berth-server
        eval "$(setting ExecStart) &"
        server=$!
        MAINPID=$server eval "$(setting ExecStartPost)"
    }
    failures() { "$@" env -u BERTH_HOME HOME=/tmp/new berth doctor | grep ^failure | tr -s ' '; }

    dpkg --no-triggers --install berth.deb >&2
    dpkg --verify berth
    echo "enabled: $(systemctl is-enabled berth-server berth-agent | xargs)"
    systemd-analyze verify berth-server.service berth-agent.service 2>&1 | grep berth || true
    stat -c '%a %n' /etc/default/berth-*
    systemctl enable berth-agent
    failures
    systemctl enable berth-server
    start
    job=$(as_user berth submit --cpu 0.1 --command \
        'id -un; until [ -e /tmp/go ]; do sleep 0.05; done; echo outlived the upgrade')
    berth wait --ready $job >&2

    echo '# changed' >>/etc/default/berth-server
    dpkg --no-triggers --install berth.deb >&2
    tail -1 /etc/default/berth-server
    as_user berth run --cpu 0.1 echo started by the old server
    kill $server; wait $server; start
    touch go
    berth wait $job >&2
    berth logs $job
    kill $server; wait $server
    failures
    failures as_user
    as_user env -u BERTH_HOME HOME=/tmp/new berth submit -- true 2>&1 | grep ^berth:

    dpkg --no-triggers --purge berth | grep 'is kept'
    find /usr/bin /usr/libexec /etc/default /etc/systemd -name 'berth*'
    ls /var/lib/berth/berth.db
"""


def test_the_package_runs_jobs_through_an_upgrade_and_a_purge_keeps_the_database(package, tmp_path):
    need(os.geteuid() == 0, "a private root needs root")
    arguments = [tmp_path, BUILD, REPOSITORY, package, LIFE_OF_A_PACKAGE]
    assert run(*APART, "sh", "-ec", IN_PRIVATE_ROOT, "sh", *arguments).stdout.splitlines() == [
        "enabled: disabled disabled",
        "600 /etc/default/berth-agent",
        "600 /etc/default/berth-server",
        "failure agent berth-agent is enabled, but does not run",
        "# changed",
        "started by the old server",
        "nobody",
        "outlived the upgrade",
        *2 * ["failure server berth-server is enabled, but does not answer"],
        "berth: berth-server is enabled, but does not answer: see `systemctl status berth-server`",
        "berth: /var/lib/berth is kept; remove it yourself if you no longer need what it holds",
        "/var/lib/berth/berth.db",
    ]
    assert "libgrpc" in run("dpkg-deb", "--field", package, "Depends").stdout
