"""Requests and streams over REST, repeated where that is safe."""

from __future__ import annotations

import contextlib
import json
import math
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead
from typing import Any, Optional
from urllib.parse import urlencode

from . import _command, _connections
from ._discovery import Local, Remote, Target
from ._encoding import to_plain, to_utf8
from ._errors import (
    ExhaustedError,
    InternalError,
    RequestError,
    UnauthenticatedError,
    UnavailableError,
    from_reply,
)

# In seconds. How long a call rides out an outage, and how long one that follows a job does.
PATIENCE = 30.0
FOLLOWING_PATIENCE = 900.0
# After this much silence a connection counts as lost. Proxies cut it after a minute anyway.
SILENCE = 45.0


@dataclass(frozen=True)
class Request:
    verb: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: Optional[bytes] = None
    # Whether it may be sent again while its fate is unknown.
    is_repeatable: bool = True
    # Whether it is reason enough for a state folder's first server.
    starts_server: bool = False

    def target(self) -> str:
        query = [
            (name, to_utf8(str(item)))
            for name, value in to_plain(self.query).items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        return f"{self.path}?{urlencode(query)}" if query else self.path


class _Setback(Exception):
    """A failure that may pass."""

    def __init__(self, error: RequestError, was_sent: bool = False) -> None:
        self.error = error
        # The server may have acted on the request.
        self.was_sent = was_sent


class _Retries:
    def __init__(self, patience: float, deadline: float = math.inf) -> None:
        self._patience, self._deadline = patience, deadline
        self._since: Optional[float] = None
        self._has_remarked = False
        self.is_first = True

    def failing_for(self) -> float:
        return 0 if self._since is None else time.monotonic() - self._since

    def succeeded(self) -> None:
        self._since, self._has_remarked, self.is_first = None, False, False

    def pause(self, error: RequestError) -> None:
        """Raises the error instead, once it has lasted too long."""
        self.is_first = False
        if self._since is None:
            self._since = time.monotonic()
        left = min(self._patience - self.failing_for(), self._deadline - time.monotonic())
        if left <= 0:
            raise error from None
        if self.failing_for() > 2 and not self._has_remarked:
            self._has_remarked = True
            _command.log.warning("berth: %s; trying again", str(error).splitlines()[0])
        time.sleep(min(max(self.failing_for() / 4, error.retry_after_seconds, 0.02), 2, left))


def _failure(error: RequestError) -> Exception:
    asks_for_pause = isinstance(error, ExhaustedError) and error.retry_after_seconds == 1
    return _Setback(error) if asks_for_pause or isinstance(error, UnavailableError) else error


def _read_lines(reply: HTTPResponse) -> Iterator[bytes]:
    """The reply's own readline takes a connection that breaks between chunks for a clean end."""
    rest = b""
    while data := reply.read1(1 << 16):
        *lines, rest = (rest + data).split(b"\n")
        yield from lines
    if rest:
        raise IncompleteRead(rest)


class Transport:
    """Each request has its own connection, so threads and forked processes may share this."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._leader = 0
        # A server that never answered is more likely misnamed than restarting.
        self.has_answered = False

    def call(
        self, request: Request, patience: Optional[float] = None, deadline: float = math.inf
    ) -> Any:
        """Returns the reply's JSON. The deadline is by time.monotonic."""
        retries = _Retries(patience or PATIENCE, deadline)
        while True:
            silence = min(SILENCE, max(deadline - time.monotonic(), 0) + 10)
            try:
                with self._open(request, retries, silence) as reply:
                    return self._parse(reply.read(), reply)
            except _Setback as setback:
                if setback.was_sent and not request.is_repeatable:
                    raise UnavailableError(f"{setback.error}; it may have acted") from None
                error = setback.error
            retries.pause(error)

    def stream(
        self,
        request: Request,
        patience: Optional[float] = None,
        before_resuming: Callable[[], None] = lambda: None,
    ) -> Iterator[Any]:
        """Yields each message once, whatever becomes of connections."""
        retries = _Retries(patience or PATIENCE)
        after = None
        while True:
            resumed = replace(request, query={**request.query, "after": after})
            opened = math.inf
            try:
                with self._open(resumed, retries, SILENCE) as reply:
                    opened = time.monotonic()
                    for line in _read_lines(reply):
                        message = self._parse(line, reply)
                        if "error" in message:
                            raise _failure(from_reply(message["error"]))
                        retries.succeeded()
                        after = message["sequence"]
                        yield message
                    return
            except _Setback as setback:
                error = setback.error
            # A stream that lasted shows that the server was there, even if the job said nothing.
            if time.monotonic() - opened > min(5, SILENCE):
                retries.succeeded()
            retries.pause(error)
            before_resuming()

    def _connect(self, request: Request, retries: _Retries) -> HTTPConnection:
        # A frozen server's kernel still accepts connections. A slow one gets longer in each round.
        timeout = min(2 + retries.failing_for(), 10)
        try:
            if isinstance(self.target, Local):
                return _connections.to_socket(self.target, retries.is_first, request.starts_server)
            connection, self._leader = _connections.to_leader(self.target, self._leader, timeout)
            return connection
        except _connections.NoLeader as error:
            raise _Setback(UnavailableError(str(error))) from None
        except UnavailableError as error:
            if self.has_answered or not retries.is_first:
                raise _Setback(error) from None
            raise

    @contextlib.contextmanager
    def _open(self, request: Request, retries: _Retries, silence: float) -> Iterator[HTTPResponse]:
        """Gives a reply with the status 200."""
        token = self.target.current_token() if isinstance(self.target, Remote) else ""
        headers = {"Content-Type": "application/json"} if request.body else {}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        with contextlib.closing(self._connect(request, retries)) as connection:
            try:
                connection.sock.settimeout(silence)
                # A server that refuses a request by its head does not wait for the body.
                with contextlib.suppress(ConnectionError):
                    connection.request(request.verb, request.target(), request.body, headers)
                with connection.getresponse() as reply:
                    self.has_answered = True
                    if reply.status != 200:
                        raise self._refusal(reply, token)
                    yield reply
            except (OSError, HTTPException) as error:
                raise self._loss(error) from None

    def _loss(self, error: Exception) -> Exception:
        cause = "fell silent" if isinstance(error, socket.timeout) else "closed the connection"
        return _Setback(UnavailableError(f"the server at {self.target} {cause}"), was_sent=True)

    def _refusal(self, reply: HTTPResponse, token: str) -> Exception:
        try:
            error = from_reply(json.loads(reply.read()))
        except (ValueError, KeyError, TypeError):
            if reply.status in (502, 503, 504):
                message = f"the proxy at {self.target} reaches no server"
                return _Setback(UnavailableError(message), was_sent=True)
            return self._foreign(reply)
        if isinstance(error, UnauthenticatedError) and isinstance(self.target, Remote):
            if not token:
                return UnauthenticatedError(
                    f"{self.target} needs a token: run `berth login`, or set BERTH_TOKEN"
                )
            if self.target.current_token() != token:
                return _Setback(error)
        return _failure(error)

    def _parse(self, text: bytes, reply: HTTPResponse) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(message := json.loads(text), dict):
                return message
        raise self._foreign(reply)

    def _foreign(self, reply: HTTPResponse) -> InternalError:
        return InternalError(
            f"the reply of {self.target} (HTTP status {reply.status}) is not Berth's: check the "
            "address, and whether it needs https://"
        )
