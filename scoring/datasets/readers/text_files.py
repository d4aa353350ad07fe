"""One event on each line, as spreadsheets, Metavision, faery and numpy.savetxt write them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import EventFile, Events, NotReadError, column_names
from scoring.errors import InputError

CHUNK_LINES = 1 << 16
_MOST_TITLE_LINES = 50
_METAVISION_ORDER = "xypt"
_STATED_SIZE = re.compile(r"geometry:(\d{1,9}),(\d{1,9})|x@(\d{1,9})\W+y@(\d{1,9})")
_NUMBERS = re.compile(r"[-+\d\s\"'.,;|eE]*\d[-+\d\s\"'.,;|eE]*")


@dataclass(frozen=True)
class _Layout:
    skipped_lines: int
    separator: str | None  # None for spaces
    columns: tuple[int, ...]  # where t, x, y and p are
    column_order: str | None = None  # if no line names the columns

    def parse(self, lines: list[str]) -> Events:
        filled = [line.lower() for line in lines if line.strip(' \t\r\n,;"')]
        # With another separator, a comma can only be a decimal one.
        spellings = {"true": "1", "false": "0"} | ({} if self.separator == "," else {",": "."})
        text = "".join(filled)
        for spelling, plain in spellings.items():
            text = text.replace(spelling, plain)
        if not text:
            return Events(*np.empty((4, 0)))
        # No comments here, or a spreadsheet's #N/A would pass for one.
        table = np.loadtxt(
            text.splitlines(),
            comments=None,
            delimiter=self.separator,
            usecols=self.columns,
            ndmin=2,
            quotechar='"',
        )
        return Events(*table.T)


def open_text(path: Path, columns: str) -> EventFile:
    with _open(path) as file:
        head = list(islice(iter(lambda: file.readline(4096), ""), 1000))
    layout = _find_layout(head, columns)
    stated = _STATED_SIZE.search("".join(head[: layout.skipped_lines]))
    size = SensorSize(*(int(side) for side in stated.groups() if side)) if stated else None
    return EventFile(size, _chunks(path, layout), column_order=layout.column_order)


def _open(path: Path) -> IO[str]:
    return path.open(encoding="utf-8-sig", errors="replace")


def _find_layout(head: list[str], order: str) -> _Layout:
    columns = 0
    for number, line in enumerate(head[:_MOST_TITLE_LINES]):
        separator = next((mark for mark in ";\t|," if mark in line), None)
        text = line.lstrip("#% ")
        fields = next(csv.reader([text], delimiter=separator), []) if separator else text.split()
        # Such as "x@640" or "t [us]".
        words = [re.split(r"[@\[(]", field)[0].strip() for field in fields]
        if names := column_names(words):
            return _Layout(number + 1, separator, tuple(map(words.index, names)))
        numbers = len(list(filter(_NUMBERS.fullmatch, words)))
        if _NUMBERS.fullmatch(line):
            columns = numbers
        # Or a first event with one bad cell would be passed over as a title.
        flawed = (numbers, len(words)) == (3, 4) and not line.startswith(("%", "# "))
        if columns == 4 or flawed:
            return _layout_without_names(head, number, separator, order)
    if columns > 4:
        raise NotReadError(
            f"it has {columns} columns, and no line names t, x, y and p among them. If it holds "
            "events, add a first line such as y,x,b,p,t. Columns with other names are ignored."
        )
    if columns:
        raise NotReadError(f"it has only {columns} of the four columns t, x, y and p.")
    raise NotReadError(
        "it is not UTF-8 text with the columns t, x, y and p. If it holds events, save it so."
    )


def _layout_without_names(
    head: list[str], first: int, separator: str | None, order: str
) -> _Layout:
    for candidate in (order, _METAVISION_ORDER):
        layout = _Layout(first, separator, tuple(map(candidate.index, Events._fields)), candidate)
        if np.isin(_parsed(layout, head[first:], first).p, (-1, 0, 1, 255)).all():
            return layout
    raise NotReadError(
        f"its four columns are not {', '.join(order)}. If they are events, name their order with "
        "--columns."
    )


def _chunks(path: Path, layout: _Layout) -> Iterator[Events]:
    with _open(path) as file:
        lines, before = islice(file, layout.skipped_lines, None), layout.skipped_lines
        while chunk := list(islice(lines, CHUNK_LINES)):
            yield _parsed(layout, chunk, before)
            before += len(chunk)


def _parsed(layout: _Layout, lines: list[str], lines_before: int) -> Events:
    try:
        return layout.parse(lines)
    except ValueError as error:
        if len(lines) == 1:
            raise InputError(
                f"line {lines_before + 1} is not an event: {lines[0].strip()[:60]!r}. Each line "
                "needs t, x, y and p as plain numbers."
            ) from error
    half = len(lines) // 2  # to find the line
    parts = (
        _parsed(layout, lines[:half], lines_before),
        _parsed(layout, lines[half:], lines_before + half),
    )
    return Events(*map(np.concatenate, zip(*parts, strict=True)))
