""".npy and .npz files, a chunk at a time: np.load would hold a whole .npz member in memory."""

import math
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scoring.arrays.headers import npy_header
from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import (
    CHUNK_EVENTS,
    JOIN_COLUMNS_ADVICE,
    EventFile,
    Events,
    NotReadError,
    column_names,
    require_equal_lengths,
    require_table,
    table_columns,
)
from scoring.errors import InputError

Member = Path | zipfile.Path


def open_npy(path: Path, columns: str) -> EventFile:
    file = _open_table(path, columns, None)
    with path.open("rb") as stream:
        shape, _, dtype = npy_header(stream)
        stream.seek(math.prod(shape) * dtype.itemsize, os.SEEK_CUR)
        if stream.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            raise InputError(
                "it holds several arrays, from repeated np.save calls on one open file. Join them "
                "with np.concatenate, and call np.save once."
            )
    return file


def open_npz(path: Path, columns: str) -> EventFile:
    members = {Path(member.name).stem: member for member in zipfile.Path(path).iterdir()}
    size = None
    if "width" in members and "height" in members:
        with np.load(path) as arrays:
            size = SensorSize(*(int(arrays[side].item()) for side in SensorSize._fields))
    if names := column_names(members):
        return EventFile(size, _separate_columns([members[name] for name in names]))
    tables = ["events"] if "events" in members else list(members.keys() - SensorSize._fields)
    if len(tables) != 1:
        raise NotReadError(
            f'it has no "events" and no t, x, y and p, only: {", ".join(members)}. '
            + JOIN_COLUMNS_ADVICE
        )
    return _open_table(members[tables[0]], columns, size)


def _layout(member: Member) -> tuple[tuple[int, ...], bool, np.dtype]:
    with member.open("rb") as stream:
        shape, fortran_order, dtype = npy_header(stream)
    if dtype.hasobject:
        raise NotReadError("it holds pickled Python objects. Save the events as a numeric array.")
    return shape, fortran_order, dtype


def _values(member: Member, count: int, *, skip: int = 0, width: int = 1) -> Iterator[np.ndarray]:
    """`count` values in stored order, in chunks of whole rows of `width`."""
    with member.open("rb") as stream:
        dtype = npy_header(stream)[2]
        stream.seek(stream.tell() + skip * dtype.itemsize)
        for start in range(0, count, CHUNK_EVENTS * width):
            wanted = min(CHUNK_EVENTS * width, count - start) * dtype.itemsize
            if len(data := stream.read(wanted)) < wanted:
                raise InputError("it ends before its last event, so it is truncated.")
            yield np.frombuffer(data, dtype)


def _separate_columns(members: list[zipfile.Path]) -> Iterator[Events]:
    lengths = [math.prod(_layout(member)[0]) for member in members]
    require_equal_lengths(lengths)
    yield from map(Events, *(_values(member, lengths[0]) for member in members))


def _open_table(member: Member, columns: str, size: SensorSize | None) -> EventFile:
    shape, _, dtype = _layout(member)
    require_table(shape, dtype)
    return EventFile(size, _rows(member, columns), column_order=None if dtype.names else columns)


def _rows(member: Member, columns: str) -> Iterator[Events]:
    shape, by_column, dtype = _layout(member)
    count = math.prod(shape)
    if dtype.names is not None:
        yield from (table_columns(rows, columns) for rows in _values(member, count))
        return
    if shape[1] != 4:  # (4, N) is (N, 4) stored the other way round
        by_column = not by_column
    if by_column:
        length = count // 4
        starts = [columns.index(column) * length for column in Events._fields]
        yield from map(Events, *(_values(member, length, skip=start) for start in starts))
    else:
        for values in _values(member, count, width=4):
            yield table_columns(values.reshape(-1, 4), columns)
