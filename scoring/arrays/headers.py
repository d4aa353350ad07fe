"""The headers of .npy and .safetensors files. A claim is checked before anything is allocated."""

import io
import json
import warnings
from typing import IO

import numpy as np

from scoring.arrays import layout
from scoring.arrays.budget import PARSING, Budget
from scoring.arrays.members import DeflatedMember
from scoring.arrays.stored import StoredArray
from scoring.arrays.streams import Readable, read_at, size_of
from scoring.errors import InputError

NPY_MAGIC = b"\x93NUMPY"
_LONGEST_NPY_HEADER = 4096
_LONGEST_SAFETENSORS_HEADER = 1 << 20
_MOST_AXES = 64
_SAFETENSORS_TYPES = {
    "F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8", "BOOL": "?",
    "U8": "u1", "U16": "<u2", "U32": "<u4", "U64": "<u8",
    "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
}  # fmt: skip


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is in Fortran order, and the type."""
    formats = np.lib.format
    major, _ = formats.read_magic(stream)
    read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return read(stream)


def read_npy(file: Readable, name: str) -> StoredArray:
    head = io.BytesIO(read_at(file, 0, min(size_of(file), _LONGEST_NPY_HEADER)))
    try:
        shape, fortran_order, dtype = npy_header(head)
    except Exception as error:  # numpy lets tokenizer and parser errors through
        raise _damaged(name or ".npy") from error
    return StoredArray(name, shape, dtype, file, head.tell(), fortran_order)


def check_npy_length(array: StoredArray) -> None:
    size = size_of(array.file)
    if size < array.end:
        raise truncated(array, size)
    require_no_trailing_bytes(array)


def require_no_trailing_bytes(array: StoredArray) -> None:
    """For an .npy file, of which `numpy.load` would silently read only the first array."""
    trailing_bytes = size_of(array.file) - array.end
    if trailing_bytes <= 0:
        return
    # In a deflated member, reading those bytes would mean inflating the whole array.
    length = 0 if isinstance(array.file, DeflatedMember) else min(trailing_bytes, len(NPY_MAGIC))
    if read_at(array.file, array.end, length) == NPY_MAGIC:
        raise InputError(
            f"{_subject(array)} has further arrays after its first, of shape {array.shape[:8]}: "
            "numpy.save was called several times on it, or files were joined. "
            f"{layout.CONCATENATE_BATCHES}"
        )
    raise InputError(
        f"{_subject(array)} has {trailing_bytes:,} bytes after its array: it was appended "
        "to or damaged. Join any batches with numpy.concatenate, and call numpy.save once."
    )


def is_safetensors(head: bytes) -> bool:
    return head[8:9] == b"{" and head[5:8] == bytes(3)


def read_safetensors(file: Readable, budget: Budget) -> list[StoredArray]:
    length = int.from_bytes(read_at(file, 0, 8), "little")
    if length > _LONGEST_SAFETENSORS_HEADER:
        raise _damaged(".safetensors")
    budget.spend(PARSING * length)
    text = read_at(file, 8, length)
    arrays = []
    try:
        tensors = json.loads(text)
        tensors.pop("__metadata__", None)
        for name, tensor in tensors.items():
            if len(tensor["shape"]) > _MOST_AXES:
                raise _damaged(".safetensors")
            kind, shape = tensor["dtype"], tuple(map(int, tensor["shape"]))
            start, stop = (8 + length + int(offset) for offset in tensor["data_offsets"])
            known = kind in _SAFETENSORS_TYPES
            if not known and layout.clips_in(shape):
                raise layout.unusable_type(kind)
            dtype = np.dtype(_SAFETENSORS_TYPES.get(kind, "u1"))
            array = StoredArray(name, shape, dtype, file, start, bfloat16=kind == "BF16")
            sane = all(0 <= side < 1 << 63 for side in shape)
            if not sane or (known and (start < 8 + length or array.end != stop)):
                raise _damaged(".safetensors")
            arrays.append(array)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise _damaged(".safetensors") from error
    return arrays


def truncated(array: StoredArray, size: int) -> InputError:
    return InputError(
        f"{_subject(array)} is truncated: it has {size:,} of {array.end:,} bytes. "
        "Check that saving or copying it finished. If it was split, join the parts."
    )


def _subject(array: StoredArray) -> str:
    return layout.quoted(array.name) if array.name else "The file"


def _damaged(what: str) -> InputError:
    return InputError(
        f"The header of {layout.quoted(what)} is damaged or truncated. Save or copy the file again."
    )
