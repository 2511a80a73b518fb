"""The manual's pages, as blocks, links and code spans."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from harness.server import REPOSITORY

# Each takes a text after a colon, but for the last.
BLOCK_MARKERS = ("not run", "file", "background", "figures vary")


@dataclass
class Block:
    place: str
    language: str
    text: str
    markers: dict[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> bool:
        is_program = self.language in ("sh", "console", "python")
        return is_program and not self.markers.keys() & {"not run", "file"}

    def commands(self) -> list[tuple[str, list[str]]]:
        """Of a console block: each command, with the lines that it is shown to print."""
        assert self.text.startswith("$ "), f"{self.place}: a console block begins with `$ `"
        found = []
        for part in re.split(r"^\$ ", self.text, flags=re.MULTILINE)[1:]:
            command, *shown = re.split(r"(?<![\\|])\n", part)
            found.append((command, shown))
        return found

    def script(self) -> str:
        if self.language != "console":
            return self.text
        return "\n".join(command for command, _ in self.commands())


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path.relative_to(REPOSITORY))
        self.text = path.read_text()
        self._tokens = MarkdownIt().enable("table").parse(self.text)
        inline = [child for token in self._tokens for child in token.children or []]
        self.spans = [token.content for token in inline if token.type == "code_inline"]
        self.links = [
            str(t.attrs[key]) for t in inline for key in ("href", "src") if key in t.attrs
        ]
        for token in self._tokens + inline:
            if token.type.startswith("html"):
                self.links += re.findall(r'(?:href|src|srcset)="(.*?)"', token.content)

    def _place(self, token: Token) -> str:
        assert token.map
        return f"{self.name}:{token.map[0] + 1}"

    @functools.cached_property
    def blocks(self) -> list[Block]:
        """In order. The commands of a `given` marker are a block too."""
        blocks = []
        standing: dict[str, str] = {}
        markers: dict[str, str] = {}
        for token in self._tokens:
            place = self._place(token) if token.map else self.name
            if token.type == "html_block" and token.content.startswith("<!--"):
                comment = token.content.strip().removeprefix("<!--").removesuffix("-->")
                name, _, text = (part.strip() for part in comment.partition(":"))
                assert text or name == "figures vary", f"{place}: `{name}` lacks its text"
                if name == "given":
                    blocks.append(Block(place, "sh", text))
                elif name == "none below is run":
                    standing = {"not run": text}
                else:
                    assert name in BLOCK_MARKERS, f"{place}: there is no marker `{name}`"
                    markers[name] = text
            elif token.type in ("fence", "code_block"):
                language = token.info if token.type == "fence" else "sh"
                blocks.append(Block(place, language, token.content, standing | markers))
                markers = {}
            else:
                assert not markers, f"{place}: no block follows the marker above"
        return blocks

    @functools.cached_property
    def sections(self) -> dict[str, str]:
        """The text under each heading and those below it, by the anchor that GitHub gives it."""
        lines = self.text.splitlines()
        headings = [
            (token.tag, token.map[0], title.children or [])
            for token, title in zip(self._tokens, self._tokens[1:], strict=False)
            if token.type == "heading_open" and token.map
        ]
        sections = {}
        seen: Counter[str] = Counter()
        for index, (level, start, title) in enumerate(headings):
            words = "".join(part.content for part in title).lower()
            anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
            ends = (line for tag, line, _ in headings[index + 1 :] if tag <= level)
            suffix = f"-{seen[anchor]}" if seen[anchor] else ""
            sections[anchor + suffix] = "\n".join(lines[start : next(ends, None)])
            seen[anchor] += 1
        return sections

    def resolve(self, link: str) -> tuple[Path, str]:
        """The file and the anchor that a relative link leads to."""
        target, _, anchor = link.partition("#")
        return ((self.path.parent / target).resolve() if target else self.path), anchor


def table_rows(text: str) -> list[list[str]]:
    """The cells of every row whose first one begins with code."""
    rows = (line for line in text.splitlines() if line.startswith("| `"))
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in rows]


_PATTERNS = ("README.md", "docs/*.md", "examples/**/README.md", "python/README.md")
PAGES = {path: Page(path) for pattern in _PATTERNS for path in sorted(REPOSITORY.glob(pattern))}


def page_named(name: str) -> Page:
    return PAGES[REPOSITORY / name]
