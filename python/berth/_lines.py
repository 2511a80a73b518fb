"""Puts chunks of output, which are cut at any byte, together into each replica's lines."""

from __future__ import annotations

import base64
import codecs
import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Optional

_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class LogLine:
    """One line of a replica's output. As a str it is its text."""

    text: str
    """Without its line break."""
    role: str
    """Empty for Berth's own notice that output was removed at this place."""
    rank: int
    attempt: int
    stream: Literal["out", "err"]
    index: Optional[int]
    """In an array: the task."""

    def __str__(self) -> str:
        return self.text


class _Source(NamedTuple):
    role: str
    rank: int
    attempt: int
    stream: Literal["out", "err"]
    task: Optional[int]


class _Splitter:
    """Reads one source as Python reads a text file, so a progress bar's \\r ends a line."""

    def __init__(self, source: _Source) -> None:
        self._source = source
        utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._held = ""

    def add(self, data: bytes, is_last: bool = False) -> list[LogLine]:
        *texts, self._held = (self._held + self._decoder.decode(data, is_last)).split("\n")
        if self._held and (is_last or len(self._held) > _LONGEST_LINE):
            texts.append(self._held)
            self._held = ""
        return [LogLine(text, *self._source) for text in texts]


def lines_of(chunks: Iterable[Mapping[str, Any]]) -> Iterator[LogLine]:
    """Given the API's LogChunks."""
    tasks: dict[Optional[int], dict[_Source, _Splitter]] = {}

    def finish(task: Optional[int]) -> Iterator[LogLine]:
        for splitter in tasks.pop(task, {}).values():
            yield from splitter.add(b"", is_last=True)

    for chunk in chunks:
        source = _Source(
            chunk["role"], chunk["rank"], chunk["attempt"], chunk["stream"], chunk.get("index")
        )
        data = base64.b64decode(chunk["data"])
        earlier = next(iter(tasks.get(source.task, {})), source)
        if not source.role or source.attempt > earlier.attempt:
            yield from finish(source.task)
        if not source.role:
            yield LogLine(data.decode(errors="replace").strip(), *source)
            continue
        splitters = tasks.setdefault(source.task, {})
        if source not in splitters:
            splitters[source] = _Splitter(source)
        yield from splitters[source].add(data)
    for task in list(tasks):
        yield from finish(task)
