"""Opens connections: to a Unix socket, or to the one of some addresses that leads."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import ssl
from http.client import HTTPConnection, HTTPException

from . import _command
from ._discovery import Address, Local, Remote
from ._errors import DeniedError, InvalidError, UnavailableError

_LONGEST_SOCKET_PATH = 107


class NoLeader(Exception):
    """There are servers, so one is likely to take over."""


def _dial_socket(local: Local) -> socket.socket:
    with contextlib.ExitStack() as stack:
        path = str(local.socket)
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            folder = os.open(local.folder, os.O_PATH)
            stack.callback(os.close, folder)
            path = f"/proc/self/fd/{folder}/{local.socket.name}"
        dialled = socket.socket(socket.AF_UNIX)
        try:
            dialled.connect(path)
        except OSError:
            dialled.close()
            raise
    return dialled


def to_socket(local: Local, may_start: bool, to_submit: bool) -> HTTPConnection:
    connection = HTTPConnection("localhost")
    try:
        connection.sock = _dial_socket(local)
    except (FileNotFoundError, ConnectionRefusedError):
        # A server that stops in good order removes its socket. One that crashed is started again.
        if (may_start or local.socket.exists()) and _command.is_at_hand():
            _command.start_server(local, to_submit)
            try:
                connection.sock = _dial_socket(local)
                return connection
            except OSError:
                pass
        remedy = "start one, or set BERTH_SERVER. With berth on the PATH, submitting starts one"
        raise UnavailableError(f"no server is running on {local}: {remedy}") from None
    except OSError as error:
        kind = DeniedError if isinstance(error, PermissionError) else UnavailableError
        raise kind(f"cannot reach the server on {local}: {error.strerror}") from None
    return connection


@functools.cache
def _trust(ca_file: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_verify_locations(ca_file) if ca_file else context.load_default_certs()
    except OSError:
        raise InvalidError(f"cannot read PEM certificates from {ca_file}") from None
    return context


def _to_address(address: Address, ca_file: str, timeout: float) -> HTTPConnection:
    context = _trust(ca_file) if address.tls else None
    connection = HTTPConnection(address.host, address.port, timeout)
    try:
        connection.connect()
        if context:
            connection.sock = context.wrap_socket(connection.sock, server_hostname=address.host)
    except ssl.SSLCertVerificationError as error:
        raise DeniedError(
            f"the certificate of {address} is not trusted: {error.verify_message.rstrip('.')}. "
            "Use a name that it lists, and set BERTH_CA_FILE if a private CA signed it"
        ) from None
    except socket.timeout:
        raise NoLeader(f"{address} does not answer") from None
    except OSError as error:
        is_tls = context and connection.sock
        cause = "if it has no TLS, write http://" if is_tls else error.strerror
        raise UnavailableError(f"cannot reach {address}: {cause}") from None
    # It would reconnect without TLS.
    connection.auto_open = 0
    return connection


def _if_leader(address: Address, ca_file: str, timeout: float) -> HTTPConnection:
    connection = _to_address(address, ca_file, timeout)
    try:
        connection.request("GET", "/leaderz")
        reply = connection.getresponse()
        reply.read()
        if reply.status not in (502, 503, 504):
            return _to_address(address, ca_file, timeout) if reply.will_close else connection
        cause = "does not lead"
    except (OSError, HTTPException):
        cause = "does not answer"
    connection.close()
    raise NoLeader(f"{address} {cause}")


def to_leader(remote: Remote, first: int, timeout: float) -> tuple[HTTPConnection, int]:
    """Asks each address from place `first` on, and also returns the place of the one that leads."""
    count = len(remote.addresses)
    if count == 1:
        return _to_address(remote.addresses[0], remote.ca_file, timeout), 0
    errors: list[Exception] = []
    for place in (each % count for each in range(first, first + count)):
        try:
            return _if_leader(remote.addresses[place], remote.ca_file, timeout), place
        except (NoLeader, UnavailableError, DeniedError) as error:
            errors.append(error)
    # The kind that gives most hope.
    kinds: list[type[Exception]] = [NoLeader, UnavailableError, DeniedError]
    kind = next(kind for kind in kinds if any(isinstance(error, kind) for error in errors))
    raise kind("none of the servers leads: " + "; ".join(map(str, errors)))
