"""What a clip and a score are. Imports nothing heavy, so every layer can afford it."""

from typing import NoReturn

from scoring.compatibility import StrEnum
from scoring.errors import InputError

# Part of every signature: raise it when any score's definition changes.
VERSION = 1

FRAME_RATE = 30
FRAMES = 10  # given to the model, and as many again predicted
CHANNELS = 2  # ON, then OFF
SIZE = 128
FRAME_SHAPE = (CHANNELS, SIZE, SIZE)
CLIP_SHAPE = (FRAMES, *FRAME_SHAPE)
FRAME_CELLS = CHANNELS * SIZE * SIZE
CLIP_CELLS = FRAMES * FRAME_CELLS
HORIZON_MS = tuple(round(1000 * frame / FRAME_RATE) for frame in range(1, FRAMES + 1))

# Counts come in threes: for "ON or OFF", for ON and for OFF.
EITHER, ON, OFF = range(3)

OTSU_BINS = 256
SSIM_WINDOW = 7
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2

# Regression outputs overshoot [0, 1], and have a few outliers. So a file looks like probabilities
# if at most one in VALUES_PER_OUTLIER of its values lies outside this range.
PROBABILITY_RANGE = (-1.0, 2.0)
VALUES_PER_OUTLIER = 1000

MODEL_HEAD_BYTES = 3
# The tags of the fields that may follow an ONNX model's first field, its IR version.
_SECOND_FIELDS = b"\x12\x1a\x22\x28\x32\x3a\x42"


def starts_like_model(head: bytes) -> bool:
    return (
        len(head) >= MODEL_HEAD_BYTES
        and head[0] == 8
        and head[1] < 64
        and head[2] in _SECOND_FIELDS
    )


class Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise InputError(f"{value!r} is not one of: {', '.join(cls)}.")


class Values(Choice):
    LOGITS = "logits"
    PROBABILITIES = "probabilities"


class Backbone(Choice):
    ALEX = "alex"
    VGG = "vgg"


class Role(Choice):
    PUBLIC = "public"
    PRIVATE = "private"
    SHOWCASE = "showcase"
