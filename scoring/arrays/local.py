"""What only the user's own machine opens: arrays and tensors in memory, .pt and .h5 files."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from scoring import extras
from scoring.arrays import layout
from scoring.arrays.files import open_clips
from scoring.arrays.source import ClipSource, spans
from scoring.compatibility import expand_path
from scoring.errors import ConvertibleError, InputError


@dataclass(frozen=True)
class SlicedArray:
    """A numpy array, torch tensor or h5py data set."""

    name: str
    data: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape or ())

    @property
    def clips(self) -> int:
        return layout.clips_in(self.shape) or 0

    def batches(self, size: int) -> Iterator[np.ndarray]:
        for start, stop in spans(self.clips, size):
            try:
                part = self.data[start:stop] if len(self.shape) == 5 else self.data[:][None]
            except OSError as error:
                raise InputError(f"The file is damaged ({error}). Save it again.") from error
            yield layout.in_protocol_order(as_numpy(part))


def as_numpy(values: Any) -> np.ndarray:
    """Also from a tensor on any device, with gradients, or in a type that numpy lacks."""
    if hasattr(values, "detach"):
        narrow_float = values.is_floating_point() and values.element_size() < 4
        values = (values.detach().float() if narrow_float else values).numpy(force=True)
    layout.check_dtype(values.dtype)
    return np.asarray(values)


@contextmanager
def open_local(
    clips: Any, expected: int | None = None, key: str | None = None
) -> Iterator[ClipSource]:
    """Open a path in any accepted format, an array or a tensor."""
    with ExitStack() as stack:
        source: ClipSource
        if isinstance(clips, str | os.PathLike):
            path = str(expand_path(clips))
            try:
                source = stack.enter_context(open_clips(path, expected, key))
            except ConvertibleError as error:
                is_torch = error.kind == "torch"
                content = _load_torch(path, key) if is_torch else _load_hdf5(path, stack)
                source = _choose_array(content, expected, key)
        else:
            source = _choose_array(clips, expected, key)
        yield source


def _choose_array(content: Any, expected: int | None, key: str | None) -> SlicedArray:
    leaves = dict(_flatten_mappings("", content))
    arrays = [SlicedArray(name, leaf) for name, leaf in leaves.items() if hasattr(leaf, "shape")]
    if not any(array.clips for array in arrays):
        for name, leaf in leaves.items():
            if isinstance(leaf, list | tuple) and (not name or _starts_with_clips(leaf)):
                raise InputError(
                    "Found a list. Join its clips or batches into one array or tensor."
                )
    return layout.choose(arrays, expected, key)


def _starts_with_clips(items: Sequence[Any]) -> bool:
    return bool(items and layout.clips_in(tuple(getattr(items[0], "shape", ()))))


def _flatten_mappings(name: str, content: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(content, Mapping):
        for key, value in content.items():
            yield from _flatten_mappings(f"{name}/{key}".lstrip("/"), value)
    else:
        yield name, content


def _load_torch(path: str, key: str | None) -> Any:
    extras.require("torch")
    import torch

    try:
        return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # the unpickler raises whatever it meets
        raise InputError(
            "The file is damaged, or holds pickled objects other than tensors, which are never "
            f"loaded. Save the tensor alone with torch.save. {layout.get_checkpoint_advice(key)}"
        ) from error


def _load_hdf5(path: str, stack: ExitStack) -> Any:
    extras.require("hdf5")
    import h5py

    try:
        return stack.enter_context(h5py.File(path, "r"))
    except OSError as error:
        raise InputError(f"The HDF5 file cannot be read ({error}). Save it again.") from error
