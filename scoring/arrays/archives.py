"""A zip's directory, and archives that hold one file for each clip."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scoring.arrays import headers, layout
from scoring.arrays.budget import PARSING, Budget
from scoring.arrays.members import DeflatedMember, open_member
from scoring.arrays.source import spans
from scoring.arrays.stored import StoredArray
from scoring.arrays.streams import Positional, Readable, read_into, size_of
from scoring.errors import ConvertibleError, InputError
from scoring.protocol import CLIP_CELLS

_DIGITS = re.compile(r"[0-9]{1,18}")


class _Directory(Positional):
    """Stops zipfile from loading a directory far longer than the benchmark could need."""

    def __init__(self, file: Readable, longest: int, budget: Budget) -> None:
        super().__init__(size_of(file))
        self._file, self._longest, self._budget = file, longest, budget

    def read(self, size: int = -1, /) -> Any:
        if size > self._longest:
            raise InputError("The archive lists too many files. Zip only the arrays of clips.")
        self._budget.spend(PARSING * max(size, 0))
        return super().read(size)

    def read_some(self, offset: int, view: memoryview) -> int:
        read_into(self._file, offset, view)
        return len(view)


def list_members(
    file: Readable, expected: int | None, budget: Budget
) -> tuple[list[zipfile.ZipInfo], bool]:
    """Return the archive's files, and whether other archives come before it in `file`.

    The largest file is first. Directories, and what macOS adds, are left out.
    """
    longest = (1 << 20) + 512 * (expected or 100_000)
    try:
        listed = zipfile.ZipFile(_Directory(file, longest, budget)).filelist
    except InputError:
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise InputError(
            "The archive is truncated or damaged: its directory cannot be read. "
            "Check that saving or copying it finished. If it was split, join the parts."
        ) from error
    if sum(info.compress_size for info in listed) > size_of(file):
        raise InputError("The archive is damaged: its files overlap. Zip them again.")
    # Of several archives in one file, zipfile lists only the last.
    members, is_appended = [], min((info.header_offset for info in listed), default=0) > 0
    for info in listed:
        *folders, name = info.filename.replace("\\", "/").split("/")
        if name == "data.pkl":
            if is_appended:
                raise describe_appended_archives()
            raise ConvertibleError("torch")
        if name and name != ".DS_Store" and name[:2] != "._" and "__MACOSX" not in folders:
            members.append(info)
    return sorted(members, key=lambda info: -info.file_size), is_appended


def describe_appended_archives() -> InputError:
    return InputError(
        "The file holds several archives, one after another: numpy.savez or torch.save was called "
        f"several times on it, or files were joined. {layout.CONCATENATE_BATCHES}"
    )


@dataclass(frozen=True)
class ClipFiles:
    archive: Readable
    members: Sequence[zipfile.ZipInfo]
    budget: Budget
    key: str | None

    @property
    def clips(self) -> int:
        return len(self.members)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        if isinstance(self.archive, DeflatedMember):
            # The clips may lie in any order, and each step back in a deflated stream is costly.
            with tempfile.TemporaryFile() as inflated:
                self.archive.seek(0)
                shutil.copyfileobj(self.archive, inflated, 1 << 20)
                yield from replace(self, archive=inflated).batches(size)
            return
        for start, stop in spans(self.clips, size):
            arrays = map(self.open_clip, self.members[start:stop])
            yield np.concatenate([clip for array in arrays for clip in array.batches(1)])

    def open_clip(self, info: zipfile.ZipInfo) -> StoredArray:
        array = headers.read_npy(open_member(self.archive, info, self.budget), info.filename)
        layout.check_dtype(array.dtype)
        if array.clips != 1:
            raise layout.wrong_shape(array, 1, self.key)
        headers.check_npy_length(array)
        return array


def order_clip_files(
    members: Sequence[zipfile.ZipInfo], example: str, expected: int | None, key: str | None
) -> list[zipfile.ZipInfo]:
    """The members that are clips, like `example`, in the order of the number in their names."""
    pattern: Callable[[str], str] = lambda name: _DIGITS.sub("#", name.lower())  # noqa: E731
    files = [
        info
        for info in members
        if pattern(info.filename) == pattern(example)
        or (info.file_size >= CLIP_CELLS and pattern(info.filename).endswith(".npy"))
    ]
    by_number: dict[int, zipfile.ZipInfo] = {}
    for number, info in zip(_clip_numbers(files), files, strict=True):
        if by_number.setdefault(number, info) is not info:
            names = " and ".join(layout.quoted(one.filename) for one in (by_number[number], info))
            raise InputError(
                f"Clip {number} is in the archive twice: {names}. Keep one file for each clip."
            )
    first = 0 if 0 in by_number else 1
    numbers = range(first, first + len(files))
    if missing := [number for number in numbers if number not in by_number]:
        raise InputError(
            f"Clip {missing[0]} is missing from the archive. "
            "Number the files from 0 or from 1, with no gaps."
        )
    if expected not in (None, len(files)):
        raise layout.wrong_count(expected, len(files), key)
    return [by_number[number] for number in numbers]


def _clip_numbers(files: Sequence[zipfile.ZipInfo]) -> list[int]:
    """Names may hold other numbers (`run3/clip_7.npy`): the clip's is the one that varies."""
    numbers = [list(map(int, _DIGITS.findall(info.filename))) for info in files]
    if len(set(map(len, numbers))) == 1:
        varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
        if len(varying) == 1:
            return list(varying[0])
    ordered = sorted(zip(map(len, numbers), (info.filename for info in files), strict=True))
    raise InputError(
        f"The order of the clips is not clear from names like {layout.quoted(ordered[0][1])} and "
        f"{layout.quoted(ordered[-1][1])}. Keep one file for each clip, as 0.npy, 1.npy and so on."
    )
