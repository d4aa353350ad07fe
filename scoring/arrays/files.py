"""From a file of any accepted format to its clips. Content decides the format, never the name."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scoring.arrays import archives, formats, headers, layout
from scoring.arrays.budget import Budget
from scoring.arrays.members import open_member, sole_member
from scoring.arrays.source import ClipSource
from scoring.arrays.stored import StoredArray
from scoring.arrays.streams import Readable, read_at, size_of
from scoring.compatibility import expand_path
from scoring.errors import ConvertibleError, InputError
from scoring.protocol import CLIP_CELLS

_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MOST_ARRAYS = 16
_MOST_DEFLATION = 1032
# An .npz inside a zip is inflated at two levels, and both input and output count.
_MOST_READINGS = 4


def largest_file(clips: int) -> int:
    """Bytes: float64 values, an archive's overhead, and room for other arrays beside them."""
    return clips * (CLIP_CELLS * 8 + 4096) + (64 << 20)


@contextmanager
def open_file(path: Path | str) -> Iterator[Readable]:
    try:
        file = expand_path(path).open("rb", buffering=0)
    except OSError as error:
        hint = _suggest_path(expand_path(path))
        raise InputError(f"Cannot open {path}: {error.strerror}. {hint}".rstrip()) from error
    with file:
        yield file


def _suggest_path(path: Path) -> str:
    with suppress(OSError):
        if path.is_dir():
            return "Give one file. If each clip has its own .npy file, zip the directory."
        for candidate in (Path(f"{path}.npy"), Path(f"{path}.npz")):
            if candidate.is_file() and not path.exists():
                return f"There is {candidate.name}: numpy adds that extension when it saves."
    return ""


@contextmanager
def open_clips(
    path: Path | str, expected: int | None = None, key: str | None = None
) -> Iterator[ClipSource]:
    with open_file(path) as file:
        yield read_clips(file, expected, key)


@dataclass(frozen=True)
class ClipsInFile:
    """Each pass over the clips has the budget anew."""

    source: ClipSource
    budget: Budget

    @property
    def clips(self) -> int:
        return self.source.clips

    @property
    def name(self) -> str:
        return getattr(self.source, "name", "")

    def batches(self, size: int) -> Iterator[np.ndarray]:
        self.budget.spent = 0
        return self.source.batches(size)


def read_clips(
    file: Readable, expected: int | None = None, key: str | None = None, most_work: int = 0
) -> ClipsInFile:
    """Check the file's headers and return its clips, of which `expected` are required if given.

    `key` is "truth" or "inputs", or None for predictions. It selects among several arrays, and
    decides the advice in an error. `most_work` lowers the budget, for callers that only check the
    headers and must not wait.
    """
    size, head = size_of(file), _head(file)
    # With no count of clips to go by, deflate's own limit says how much the file can hold.
    content = largest_file(expected) if expected else largest_file(0) + _MOST_DEFLATION * size
    budget = Budget(most_work or _MOST_READINGS * (size + content))
    source: ClipSource
    try:
        if head.startswith(_ZIP_MAGICS):
            source = _read_archive(file, expected, key, budget, nested=False)
        elif (arrays := _arrays_in(file, head, "", budget)) is not None:
            source = _checked(arrays, expected, key)
        else:
            raise formats.describe_unknown_format(head)
    except ConvertibleError as error:
        raise ConvertibleError(error.kind, key) from None
    budget.limit = _MOST_READINGS * (size + largest_file(source.clips))
    return ClipsInFile(source, budget)


def _head(file: Readable) -> bytes:
    return read_at(file, 0, min(formats.HEAD_BYTES, size_of(file)))


def _arrays_in(file: Readable, head: bytes, name: str, budget: Budget) -> list[StoredArray] | None:
    if head.startswith(headers.NPY_MAGIC):
        return [headers.read_npy(file, name)]
    if headers.is_safetensors(head):
        return headers.read_safetensors(file, budget)
    return None


def _checked(arrays: list[StoredArray], expected: int | None, key: str | None) -> StoredArray:
    if not any(array.clips for array in arrays) and any(a.dtype.hasobject for a in arrays):
        raise layout.pickled_objects()
    # Before the number of clips is checked, as the first array may be only the first batch.
    is_npy = len(arrays) == 1 and _head(arrays[0].file).startswith(headers.NPY_MAGIC)
    if is_npy and arrays[0].clips and not arrays[0].dtype.hasobject:
        headers.require_no_trailing_bytes(arrays[0])
    array = layout.choose(arrays, expected, key)
    layout.check_dtype(array.dtype)
    if _head(array.file).startswith(headers.NPY_MAGIC):
        headers.check_npy_length(array)
    elif array.end > size_of(array.file):
        raise headers.truncated(array, size_of(array.file))
    if expected and size_of(array.file) > largest_file(expected):
        raise _too_large(expected)
    return array


def _read_archive(
    file: Readable, expected: int | None, key: str | None, budget: Budget, *, nested: bool
) -> ClipSource:
    # The directory of an archive inside another lies behind all that must be inflated.
    sole = sole_member(file) if nested else None
    members, is_appended = (
        ([sole], False) if sole else archives.list_members(file, expected, budget)
    )
    # Smaller files cannot hold a clip; they matter only for saying what is wrong.
    large = [m for m in members if m.file_size >= CLIP_CELLS or m.filename.lower()[-4:] == ".npz"]
    arrays: list[StoredArray] = []
    inner_archives, heads, single_clips = {}, [], []
    for info in (large or members)[:_MOST_ARRAYS]:
        member = open_member(file, info, budget)
        heads.append(head := _head(member))
        if head.startswith(_ZIP_MAGICS) and not nested:
            inner_archives[info.filename] = member
        found = _arrays_in(member, head, info.filename.removesuffix(".npy"), budget) or []
        arrays += found
        if head.startswith(headers.NPY_MAGIC) and found[0].clips == 1:
            single_clips.append(info)
            if len(large) > _MOST_ARRAYS:
                break

    whole = [array for array in arrays if array.clips > 1]
    named = any(array.name == key for array in arrays)
    if single_clips and not (whole or named) and len(large) > 1 and expected != 1:
        ordered = archives.order_clip_files(members, single_clips[0].filename, expected, key)
        clip_files = archives.ClipFiles(file, ordered, budget, key)
        clip_files.open_clip(single_clips[0])
        return clip_files
    if len(large) > _MOST_ARRAYS and whole:
        raise InputError(
            f"The archive holds {len(large)} large files, some with several clips. "
            "Save one array with all clips, or one file for each clip."
        )
    if inner_archives:
        names = [*inner_archives, *(array.name for array in whole)]
        if len(names) > 1:
            raise InputError(
                f"The archive holds {layout.quoted(names[0])} and {layout.quoted(names[1])}. "
                f"Keep one array file, or one .npy file for each clip. {layout.CONCATENATE_BATCHES}"
            )
        (inner,) = inner_archives.values()
        if expected and inner.size > largest_file(expected):
            raise _too_large(expected)
        return _read_archive(inner, expected, key, budget, nested=True)
    if heads and not arrays:
        raise formats.describe_unknown_format(heads[0], "The archive's largest file")
    # If the last of several archives has all clips, it is read, as by numpy.load.
    if is_appended and all(array.clips != expected for array in arrays):
        raise archives.describe_appended_archives()
    return _checked(arrays, expected, key)


def _too_large(expected: int) -> InputError:
    return InputError(
        f"The file is larger than {expected} clips can be ({largest_file(expected):,} bytes). "
        "Save only the array of clips."
    )
