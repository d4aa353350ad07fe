"""Errors that name the actual format of a file that cannot be read, whatever its extension."""

from scoring.errors import ConvertibleError, InputError
from scoring.protocol import starts_like_model

# Enough for the magic number of a tar archive.
HEAD_BYTES = 264
# The offset and the magic number, by format.
_ARCHIVE_MAGICS = {
    "gzip": (0, b"\x1f\x8b\x08"),
    "bzip2": (0, b"BZh"),
    "xz": (0, b"\xfd7zXZ"),
    "Zstandard": (0, b"\x28\xb5\x2f\xfd"),
    "7z": (0, b"7z\xbc\xaf"),
    "RAR": (0, b"Rar!"),
    "tar": (257, b"ustar"),
}


def describe_unknown_format(head: bytes, subject: str = "The file") -> InputError:
    """`head` is the first HEAD_BYTES of the file."""
    if head.startswith(b"\x89HDF"):
        return ConvertibleError("hdf5")
    if head[:1] == b"\x80":
        return ConvertibleError("torch")
    return InputError(f"{subject} {_describe_content(head)}")


def _describe_content(head: bytes) -> str:
    if not head:
        return "is empty. Check that saving or copying it finished."
    if starts_like_model(head):
        return "is an ONNX model, where an array of clips is expected. A model is never zipped."
    if b"<html" in head.lower() or b"<!doctype" in head.lower():
        return (
            "is an HTML page, as a download link gives when it asks you to log in or confirm. "
            "Download the array file itself."
        )
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer. Get its content with `git lfs pull`."
    if head.startswith(b"PK\x07\x08"):
        return "is the first volume of a split zip archive. Extract the array file, and use that."
    for name, (offset, magic) in _ARCHIVE_MAGICS.items():
        if head.startswith(magic, offset):
            return f"is in {name} format. Extract the array file, and use that."
    return (
        "is not in an accepted format. Save the array as .npy, .npz or .safetensors, alone or in "
        "a .zip. `tofile` and `numpy.memmap` write no header, so use `numpy.save`. If this is one "
        "part of a split file, join the parts first."
    )
