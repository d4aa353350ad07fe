import io
import zipfile
from typing import IO, Any

import numpy as np
from zlib_ng import zlib_ng

from scoring.arrays.source import ClipSource
from scoring.protocol import CLIP_SHAPE

_UNIX = 3


def npy_head(clips: int, dtype: Any) -> bytes:
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (clips, *CLIP_SHAPE)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def write_npy(source: ClipSource, file: IO[bytes]) -> None:
    """In the type of the first clip."""
    for number, clip in enumerate(source.batches(1)):
        if number == 0:
            file.write(npy_head(source.clips, dtype := clip.dtype))
        file.write(np.ascontiguousarray(clip, dtype).reshape(-1).view(np.uint8).data)


def write_npz(file: IO[bytes], **sources: ClipSource) -> None:
    """Deflated, and with the same bytes on every run and system."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, source in sources.items():
            entry = zipfile.ZipInfo(f"{key}.npy")  # dated 1980, whenever it is written
            entry.compress_type, entry.create_system = zipfile.ZIP_DEFLATED, _UNIX
            with archive.open(entry, "w", force_zip64=True) as member:
                # zipfile has no hook for choosing the compressor. Run lengths suit sparse masks.
                member._compressor = zlib_ng.compressobj(  # type: ignore[attr-defined]
                    2, wbits=-zlib_ng.MAX_WBITS, strategy=zlib_ng.Z_RLE
                )
                write_npy(source, member)
