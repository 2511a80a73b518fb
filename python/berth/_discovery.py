"""Which server is meant, by the rules of the berth command."""

from __future__ import annotations

import errno
import ipaddress
import json
import os
import socket
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Optional, Union
from urllib.parse import urlsplit

from ._errors import InvalidError, NotFoundError, RefusedError

FilePath = Union[str, "os.PathLike[str]"]

_SERVICE_FOLDER = Path("/var/lib/berth")
_SERVICE_ENABLED = Path("/etc/systemd/system/multi-user.target.wants/berth-server.service")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool

    def __str__(self) -> str:
        return f"http{'s' if self.tls else ''}://{authority(self.host, self.port)}"


@dataclass(frozen=True)
class Local:
    """The server on a state folder."""

    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def socket(self) -> Path:
        return self.folder / "berth.sock"


@dataclass(frozen=True)
class Remote:
    """One server, or several of which one leads."""

    addresses: list[Address]
    token: str = field(repr=False)
    token_file: str
    ca_file: str

    def __str__(self) -> str:
        return ",".join(map(str, self.addresses))

    def current_token(self) -> str:
        """A file is read at each use, since another program renews it."""
        try:
            token = Path(self.token_file).read_text().strip() if self.token_file else self.token
        except (OSError, UnicodeError) as error:
            raise InvalidError(f"cannot read the token in {self.token_file}: {error}") from None
        if not (token.isascii() and token.isprintable()) or (self.token_file and not token):
            raise InvalidError(f"{self.token_file or 'the token'} must be one token, on one line")
        return token


Target = Union[Local, Remote]


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_address(text: str) -> Address:
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        port = {"http": 80, "https": 443}.get(url.scheme) if url.port is None else url.port
        is_bare = url.path in ("", "/") and not (url.query or url.fragment or "@" in url.netloc)
        if url.scheme in ("", "http", "https") and url.hostname and port and is_bare:
            tls = url.scheme == "https" if url.scheme else not _is_loopback(url.hostname)
            url.hostname.encode("idna")
            return Address(url.hostname, port, tls)
    except ValueError:
        pass
    raise InvalidError(
        f'"{text}" is not a server\'s address: write one like https://berth.example.com:8420 or '
        "127.0.0.1:8420"
    )


def _parse_addresses(text: str) -> list[Address]:
    addresses = [_parse_address(part.strip()) for part in text.split(",")]
    if len({address.tls for address in addresses}) > 1:
        raise InvalidError(
            f"only some of {text} use TLS, and all could get the token: write https:// before "
            "all of them, or http://"
        )
    return addresses


def _load_saved() -> tuple[str, dict[str, Remote]]:
    """The name of the chosen server, and all that `berth login` has saved."""
    folder = _variable("XDG_CONFIG_HOME")
    path = Path(folder if os.path.isabs(folder) else os.path.expanduser("~/.config"))
    path /= "berth/servers.json"
    try:
        if path.stat().st_mode & 0o077 and os.name == "posix":
            raise RefusedError(f"{path} holds tokens, and is open to others: run chmod 600 on it")
        saved = json.loads(path.read_bytes())
        return saved.get("current", ""), {
            each["name"]: Remote(
                _parse_addresses(each["address"]),
                *(each.get(key, "") for key in ("token", "tokenFile", "caFile")),
            )
            for each in saved.get("servers", [])
        }
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return "", {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        # The cause is left out, since it could quote a token.
        raise InvalidError(f"{path} is damaged: mend it, or remove it and log in again") from None


def _find_remote(server: str) -> Optional[Remote]:
    if server == "local" or (not server and _variable("BERTH_HOME")):
        return None
    # Each form of an address has a colon, and no name has.
    chosen, saved = ("", {}) if ":" in server else _load_saved()
    server = server or chosen
    if not server:
        return None
    if server in saved:
        return saved[server]
    if saved:
        raise NotFoundError(f'no server is saved as "{server}", only {", ".join(saved)}')
    variables = map(_variable, ("BERTH_TOKEN", "BERTH_TOKEN_FILE", "BERTH_CA_FILE"))
    return Remote(_parse_addresses(server), *variables)


def _answers(server: Local) -> bool:
    if not os.path.exists(server.socket):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        # A server whose backlog is full is there all the same.
        return probe.connect_ex(str(server.socket)) in (0, errno.EAGAIN)


def _default_folder() -> Path:
    """An account that never had a server uses the machine's service, if enabled or running."""
    if named := os.environ.get("BERTH_HOME"):
        return Path(named)
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    own = Path(base, "berth")
    if os.path.exists(own / "berth.db"):
        return own
    if os.path.exists(_SERVICE_ENABLED) or _answers(Local(_SERVICE_FOLDER)):
        return _SERVICE_FOLDER
    return own


def find(
    server: Optional[str],
    token: Optional[str],
    ca_file: Optional[FilePath],
    state: Optional[FilePath],
) -> Target:
    if server is not None and state is not None:
        raise InvalidError("server and state each name a server: give only one")
    if "" in (server, state):
        raise InvalidError("it is empty: leave it out", "server" if server == "" else "state")
    remote = None if state is not None else _find_remote(server or _variable("BERTH_SERVER"))
    if remote is None:
        if token is not None or ca_file is not None:
            raise InvalidError("token and ca_file are for a server at an address: also give server")
        return Local(Path(state or _default_folder()).absolute())
    if token is not None:
        remote = replace(remote, token=token.strip(), token_file="")
    if remote.token and remote.token_file:
        raise InvalidError("BERTH_TOKEN and BERTH_TOKEN_FILE are both set: unset one")
    if remote.token_file and not os.path.isfile(remote.token_file):
        # A pipe, as from <(command), can be read only once.
        remote = replace(remote, token=remote.current_token(), token_file="")
    paths = (remote.token_file, remote.ca_file if ca_file is None else os.fspath(ca_file))
    token_file, trusted = (path and os.path.abspath(path) for path in paths)
    return replace(remote, token_file=token_file, ca_file=trusted)
