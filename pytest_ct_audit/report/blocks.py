"""The pieces of a report, in no particular markup. All their strings are plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Tone = Literal["", "good", "bad", "warn"]


class Span(NamedTuple):
    text: str
    code: bool = False
    tone: Tone = ""
    # An item's page, relative to the output folder.
    link: str = ""


Line = Sequence[Span | str]


def item(name: str, anchor: str = "") -> Span:
    return Span(name, code=True, link=f"pages/{name}.html{anchor}")


def spans(line: Line | Span | str) -> list[Span]:
    """In a plain string, judges and our own messages mark code with backticks."""
    found = []
    for piece in [line] if isinstance(line, str | Span) else line:
        parts = enumerate(re.split(r"`([^`\n]{1,300})`", piece)) if isinstance(piece, str) else ()
        found += [piece] if isinstance(piece, Span) else [Span(text, code=bool(at % 2)) for at, text in parts if text]
    return found


@dataclass
class Paragraph:
    line: Line | str
    quiet: bool = False
    kind = "paragraph"


@dataclass
class Bullets:
    lines: Sequence[Line | str]
    title: str = ""
    kind = "bullets"


@dataclass
class Table:
    """A heading that starts with `>` is of a column of numbers."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Line | Span | str]]
    kind = "table"


@dataclass
class Failure:
    title: Span
    label: str
    reason: str
    place: str = ""
    quote: str = ""
    fix: str = ""
    kind = "failure"


@dataclass
class Plots:
    kind = "plots"


Block = Paragraph | Bullets | Table | Failure | Plots


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    # report.html has its table of all items in this section's place.
    only_markdown: bool = False


class Figure(NamedTuple):
    label: str
    value: str
    detail: str = ""


class Plot(NamedTuple):
    name: str
    title: str
    svg: str
    # The same drawing in the page's own colours, light or dark.
    themed: str


@dataclass
class Story:
    name: str
    verdict: str
    tone: Tone
    tally: list[str]
    figures: list[Figure]
    sections: list[Section]
