"""HDF5 files: a group of four columns, as in eTraM, or one table, as Metavision writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (adds Blosc, Zstandard and LZ4 to h5py)
import numpy as np

from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import (
    CHUNK_EVENTS,
    JOIN_COLUMNS_ADVICE,
    EventFile,
    Events,
    NotReadError,
    column_names,
    require_equal_lengths,
    require_not_frames,
    require_table,
    table_columns,
)

PLACES = ("/events", "/CD/events", "/")
ECF_FILTER = 0x8ECF


def open_hdf5(path: Path, columns: str) -> EventFile:
    with h5py.File(path) as file:
        datasets = _find_events(file)
        for dataset in datasets:
            _require_filters(dataset)
        if len(datasets) == 1:
            require_table(datasets[0].shape or (), datasets[0].dtype)
        require_equal_lengths([dataset.size for dataset in datasets])
        chunks = _chunks(path, [dataset.name for dataset in datasets], columns)
        # DSEC's times count from this.
        offset = int(np.array(file.get("t_offset", 0)).item())
        order = columns if len(datasets) == 1 and not datasets[0].dtype.names else None
        return EventFile(_sensor_size(datasets[0]), chunks, time_offset=offset, column_order=order)


def _find_events(file: h5py.File) -> list[h5py.Dataset]:
    for place in PLACES:
        if found := _events_at(file.get(place)):
            return found
    places: list[str] = []
    file.visit(lambda name: places.append(name) if _is_events(name, file[name]) else None)
    if len(places) == 1:
        return _events_at(file[places[0]])
    if places:
        raise NotReadError(
            f"it holds several streams of events: {', '.join(places)}. Save each on its own, "
            "or concatenate them if they are parts of one recording."
        )
    for node in file.values():
        if isinstance(node, h5py.Dataset):
            require_not_frames(node.shape or ())
    raise NotReadError(
        f"it has no /events/{{t,x,y,p}} and no /CD/events, only: {', '.join(file) or 'nothing'}. "
        + JOIN_COLUMNS_ADVICE
    )


def _is_events(name: str, node: Any) -> bool:
    return bool(_events_at(node)) and (isinstance(node, h5py.Group) or name.endswith("/events"))


def _events_at(node: Any) -> list[h5py.Dataset]:
    if isinstance(node, h5py.Dataset):
        return [node]
    return [node[name] for name in column_names(list(node or ())) or ()]


def _require_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for index in range(settings.get_nfilters()):
        code = settings.get_filter(index)[0]
        if not h5py.h5z.filter_avail(code):
            name = "Prophesee's ECF filter" if code == ECF_FILTER else f"HDF5 filter {code}"
            raise NotReadError(
                f"it is compressed with {name}, which h5py cannot decode. Use the RAW file it "
                "was made from, or convert it: with HDF5_PLUGIN_PATH set to that filter's plugin "
                "folder, run `h5repack -f GZIP=1 IN.hdf5 OUT.h5`."
            )


def _sensor_size(dataset: h5py.Dataset) -> SensorSize | None:
    group, root = dataset.parent, dataset.file
    for holder in (group, dataset.attrs, group.attrs, root, root.attrs):
        if "width" in holder and "height" in holder:
            return SensorSize(*(int(np.array(holder[side]).item()) for side in SensorSize._fields))
    if "geometry" in root.attrs:
        return SensorSize.parse(np.array(root.attrs["geometry"]).astype(str).item())
    return None


def _chunks(path: Path, names: list[str], columns: str) -> Iterator[Events]:
    with h5py.File(path) as file:
        datasets = [file[name] for name in names]
        # MATLAB writes each column as one long row.
        axis = int(np.argmax(datasets[0].shape)) if datasets[0].size else 0
        for start in range(0, datasets[0].shape[axis], CHUNK_EVENTS):
            span = (slice(None),) * axis + (slice(start, start + CHUNK_EVENTS),)
            parts = [np.moveaxis(dataset[span], axis, 0) for dataset in datasets]
            yield table_columns(parts[0], columns) if len(parts) == 1 else Events(*parts)
