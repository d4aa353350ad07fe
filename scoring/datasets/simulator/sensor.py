"""A pixel fires when its log intensity has moved a threshold away from its last event."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scoring.kernels.compiling import compiled
from scoring.protocol import FRAME_RATE, SIZE

# Pictures rendered each second. A pixel fires at most once in each, as if it were refractory.
STEP_RATE = 4 * FRAME_RATE
THRESHOLD_SPREAD = 0.15  # between pixels, relative
HOT_PIXELS = 5
HOT_PIXEL_SHARE = 0.04  # of all noise
EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("p", "?")])


@dataclass(frozen=True)
class Actor:
    """A sprite and its pose at each step. Sprites are (rows, columns, 2): light and cover."""

    sprite: np.ndarray
    x: np.ndarray | float
    y: np.ndarray | float
    angle: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0


@dataclass(frozen=True)
class Stage:
    background: np.ndarray
    actors: Sequence[Actor]  # back to front
    threshold: float  # in log intensity
    noise_rate: float  # events a second from each pixel


def step_times(seconds: float) -> np.ndarray:
    return np.arange(round(seconds * STEP_RATE) + 1) / STEP_RATE


def record(stage: Stage, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """The events that a 128x128 sensor reports, in order of time."""
    steps = len(step_times(seconds))
    poses = np.empty((steps, len(stage.actors), 4))
    shapes = np.array([actor.sprite.shape[:2] for actor in stage.actors])
    sprites = np.zeros((len(shapes), *shapes.max(0), 2), np.float32)
    for index, actor in enumerate(stage.actors):
        sprites[index, : shapes[index, 0], : shapes[index, 1]] = actor.sprite
        for column, value in enumerate((actor.x, actor.y, actor.angle, actor.scale)):
            poses[:, index, column] = value
    thresholds = stage.threshold * rng.lognormal(0, THRESHOLD_SPREAD, SIZE * SIZE)
    picture = np.empty((SIZE, SIZE), np.float32)
    light, reference = picture.reshape(-1), np.empty(SIZE * SIZE, np.float32)
    ratios = np.exp(thresholds).astype(np.float32)
    # One integer an event, time above pixel above polarity, so that sorting is cheap.
    fired, codes = np.empty(SIZE * SIZE, np.int64), [_noise(stage.noise_rate, seconds, rng)]
    for step in range(steps):
        picture[:] = stage.background
        _paint(picture, sprites, shapes, poses[step])
        if step == 0:
            reference[:] = light
        codes.append(fired[: _fire(light, reference, ratios, step, fired)].copy())
    ordered = np.sort(np.concatenate(codes))
    events = np.empty(len(ordered), EVENT)
    events["t"], events["p"] = ordered >> 16, ordered & 1
    events["y"], events["x"] = np.divmod((ordered.astype(np.uint16) >> 1), SIZE)
    return events


def _noise(rate: float, seconds: float, rng: np.random.Generator) -> np.ndarray:
    count = rng.poisson(rate * seconds * SIZE * SIZE)
    addresses = rng.integers(2 * SIZE * SIZE, size=count)
    hot = round(count * HOT_PIXEL_SHARE)
    addresses[:hot] = rng.choice(rng.integers(2 * SIZE * SIZE, size=HOT_PIXELS), hot)
    return rng.integers(round(seconds * 1e6), size=count) << 16 | addresses


@compiled(error_model="numpy")
def _paint(picture: np.ndarray, sprites: np.ndarray, shapes: np.ndarray, poses: np.ndarray) -> None:
    for index in range(len(poses)):
        centre_x, centre_y = poses[index, 0], poses[index, 1]
        angle, scale = poses[index, 2], poses[index, 3]
        half_height, half_width = (shapes[index, 0] - 1) / 2, (shapes[index, 1] - 1) / 2
        cos, sin = math.cos(angle) / scale, math.sin(angle) / scale
        reach_x = (abs(cos) * half_width + abs(sin) * half_height) * scale * scale
        reach_y = (abs(sin) * half_width + abs(cos) * half_height) * scale * scale
        left, right = max(0, int(centre_x - reach_x)), min(SIZE, int(centre_x + reach_x) + 1)
        for y in range(max(0, int(centre_y - reach_y)), min(SIZE, int(centre_y + reach_y) + 1)):
            for x in range(left, right):
                u = (x - centre_x) * cos + (y - centre_y) * sin + half_width
                v = (y - centre_y) * cos - (x - centre_x) * sin + half_height
                if 0 <= u < 2 * half_width and 0 <= v < 2 * half_height:
                    column, row = int(u), int(v)
                    light = cover = 0.0
                    for down in range(2):
                        for across in range(2):
                            weight = (1 - abs(u - column - across)) * (1 - abs(v - row - down))
                            light += weight * sprites[index, row + down, column + across, 0]
                            cover += weight * sprites[index, row + down, column + across, 1]
                    picture[y, x] = picture[y, x] * (1 - cover) + light


@compiled(error_model="numpy")
def _fire(
    light: np.ndarray, reference: np.ndarray, ratios: np.ndarray, step: int, fired: np.ndarray
) -> int:
    count = 0
    for pixel in range(len(light)):
        now, before, ratio = light[pixel], reference[pixel], ratios[pixel]
        # The threshold as a ratio of intensities spares quiet pixels a logarithm.
        if now > before * ratio or now * ratio < before:
            crossings = math.log(now / before) / math.log(ratio)
            reference[pixel] = before * math.exp(int(crossings) * math.log(ratio))
            microseconds = int((step - 1 + 1 / abs(crossings)) * 1e6 / STEP_RATE)
            fired[count] = microseconds << 16 | pixel << 1 | (now > before)
            count += 1
    return count
