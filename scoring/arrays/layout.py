"""Which of a file's arrays holds the clips, and how its axes map onto the protocol's.

`key` is "truth" or "inputs", or None for predictions. Only predictions get advice about a model.
"""

import re
from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np

from scoring.errors import NOT_WEIGHTS, InputError
from scoring.protocol import CHANNELS, CLIP_SHAPE, FRAMES, SIZE

# Each accepted shape of one clip, with the transposition that gives the protocol's order.
_AXES: dict[tuple[int, ...], tuple[int, ...]] = {
    CLIP_SHAPE: (0, 1, 2, 3, 4),
    (FRAMES, SIZE, SIZE, CHANNELS): (0, 1, 4, 2, 3),
    (CHANNELS, FRAMES, SIZE, SIZE): (0, 2, 1, 3, 4),
}
_USUAL_GPUS = (2, 3, 4, 6, 8, 16)
CONCATENATE_BATCHES = (
    "If they are batches, join them in the clips' order with numpy.concatenate, and save the "
    "result once."
)


class Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


Array = TypeVar("Array", bound=Named)


def clips_in(shape: tuple[int, ...]) -> int | None:
    """How many clips an array of this shape holds; None if it is not made of clips."""
    if shape in _AXES:
        return 1
    return shape[0] if shape[1:] in _AXES and shape[0] > 0 else None


def in_protocol_order(batch: np.ndarray) -> np.ndarray:
    return batch.transpose(_AXES[batch.shape[1:]])


def quoted(name: str) -> str:
    return repr(name if len(name) <= 80 else f"{name[:38]}...{name[-38:]}")


def choose(arrays: Sequence[Array], expected: int | None, key: str | None = None) -> Array:
    """The one array of `expected` clips. `key` names the one to take if several fit."""
    made_of_clips = [array for array in arrays if clips_in(array.shape)]
    fitting = [array for array in made_of_clips if expected in (None, clips_in(array.shape))]
    fitting = [array for array in fitting if array.name == key] or fitting
    if len(fitting) == 1:
        if {key, fitting[0].name} == {"inputs", "truth"}:
            raise InputError(f"This file holds the {fitting[0].name}, not the {key}.")
        return fitting[0]
    if fitting:
        names = " and ".join(quoted(array.name) for array in fitting[:8])
        raise InputError(
            f"The file holds more than one array of the right shape: {names}. "
            f"Save the one that you mean in a file of its own. {CONCATENATE_BATCHES}"
        )
    if made_of_clips:
        raise _describe_count_mismatch(made_of_clips, expected, key)
    if not arrays:
        raise InputError("The file holds no arrays. Save one with numpy.save.")
    if any(array.name.endswith(("weight", "bias", "kernel")) for array in arrays):
        raise InputError(f"This file holds a model's weights. {get_checkpoint_advice(key)}")
    raise wrong_shape(max(arrays, key=lambda array: len(array.shape)), expected, key)


def get_checkpoint_advice(key: str | None) -> str:
    return f"The {key} must be an array of event frames." if key else NOT_WEIGHTS


def _describe_count_mismatch(
    arrays: Sequence[Named], expected: int | None, key: str | None
) -> InputError:
    """None of `arrays` has `expected` clips. They may be the parts of one that would."""
    arrays = [array for array in arrays if array.name == key] or arrays
    by_pattern: dict[str, list[Named]] = {}
    for array in arrays:
        by_pattern.setdefault(re.sub(r"\d+", "#", array.name), []).append(array)
    parts = arrays if _count_clips(arrays) == expected else max(by_pattern.values(), key=len)
    if len(parts) == 1:
        return wrong_count(expected, _count_clips(parts), key)
    return InputError(
        f"Wrong number of clips: expected {expected} in one array, found {_count_clips(parts)} in "
        f"{len(parts)} arrays, such as {quoted(parts[0].name)} and {quoted(parts[1].name)}. "
        f"{CONCATENATE_BATCHES}"
    )


def _count_clips(arrays: Sequence[Named]) -> int:
    return sum(clips_in(array.shape) or 0 for array in arrays)


def wrong_count(expected: int | None, found: int | None, key: str | None) -> InputError:
    remedy = "Predict every input clip once, in order, and keep the last, smaller batch."
    if key:
        remedy = "The inputs and the ground truth must hold the same clips, of the same split."
    elif expected and found:
        one_share = any(abs(found - expected / gpus) < 1 for gpus in _USUAL_GPUS)
        if (
            one_share
            or any(found == -(-expected // n) * n for n in _USUAL_GPUS)
            or found == expected + 1
        ):
            what = "holds one GPU's share" if one_share else "repeats clips to fill the last round"
            remedy = (
                f"The likely cause is multi-GPU sampling, where the output {what}. Predict on one "
                "GPU, or gather every forecast at its clip's index."
            )
        if found < expected:
            remedy += " If each batch or shard was saved by itself, concatenate them first."
    return InputError(f"Wrong number of clips: expected {expected}, found {found}. {remedy}")


def require_not_named_inputs(source: object) -> None:
    if getattr(source, "name", "") == "inputs":
        raise these_are_the_inputs()


def these_are_the_inputs() -> InputError:
    return InputError(
        "This file holds the benchmark's inputs. Send what your model predicts from them."
    )


def wrong_shape(array: Named, expected: int | None, key: str | None) -> InputError:
    shape = array.shape
    if len(shape) == 6 and shape[2:] in _AXES:
        remedy = "Batches were stacked: join them with numpy.concatenate, not numpy.stack."
    elif shape[1:] == CLIP_SHAPE[1:] and shape[0] == FRAMES * (expected or shape[0] // FRAMES):
        remedy = "Single clips were concatenated: join them with numpy.stack."
    elif shape == (FRAMES, expected, *CLIP_SHAPE[1:]):
        remedy = "Frames come before clips: exchange them with `array.swapaxes(0, 1)`."
    elif len(shape) >= 4 and shape.count(SIZE) < 2:
        remedy = f"The resolution must be {SIZE}x{SIZE}."
    elif len(shape) == 5 and 2 * FRAMES in shape[1:3]:
        remedy = f"Save only the {FRAMES} predicted frames, without the input frames."
        if key:
            remedy = f"Save the first {FRAMES} frames as the inputs, and the rest as the truth."
    else:
        remedy = "The axes are clips, frames, ON and OFF, height and width."
    wanted = ", ".join(map(str, (expected or "clips", *CLIP_SHAPE)))
    where = f" in {quoted(array.name)}" if array.name else ""
    return InputError(f"Wrong shape{where}: expected ({wanted}), found {shape[:8]}. {remedy}")


def check_dtype(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise pickled_objects()
    if dtype.kind == "V" and dtype.itemsize == 2:
        raise InputError(
            "The values look like bfloat16, which a .npy file cannot label. "
            "Convert them to float32, or save them with safetensors."
        )
    if dtype.kind not in "fbiu" or dtype.itemsize > 8:
        raise unusable_type(str(dtype))


def unusable_type(name: str) -> InputError:
    return InputError(
        f"The values have type {quoted(name)}. Save them as float16, float32, float64 or bool."
    )


def pickled_objects() -> InputError:
    return InputError(
        "The file holds pickled Python objects, which are never loaded. "
        "Stack the clips into one numeric array, and save that with numpy.save."
    )
