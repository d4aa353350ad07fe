"""What predicted values mean, and the checks that they agree with their declaration."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xxhash

from scoring.errors import InputError, MisdeclaredError
from scoring.protocol import CLIP_CELLS, PROBABILITY_RANGE, VALUES_PER_OUTLIER, Values

_LARGEST = float(np.finfo(np.float32).max)
_FEW_CELLS = 10


def probabilities(raw: np.ndarray, values: Values) -> np.ndarray:
    raw = raw.astype(np.float64)
    if values is Values.PROBABILITIES:
        return raw.clip(0, 1)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-raw))


def check_range(low: np.ndarray, high: np.ndarray, first_clip: int, *, integers: bool) -> None:
    """Of each clip and frame of a batch."""

    def first_outside(least: float, most: float) -> str | None:
        if (inside := (low >= least) & (high <= most)).all():
            return None
        clip, frame = at = tuple(np.argwhere(~inside)[0])
        value = high[at] if low[at] >= least else low[at]
        found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        return f"Clip {first_clip + clip}, frame {frame} (counting from 0) holds {found}"

    if where := first_outside(-_LARGEST, _LARGEST):
        raise InputError(
            f"{where}. Every value must be finite and within float32's range: "
            "check the model's output for that clip, and for overflow in float16."
        )
    if integers and (where := first_outside(0, 1)):
        raise InputError(
            f"{where}, but integers must be 0 or 1. Save logits or probabilities as floats; "
            "divide pictures by 255, and declare them as probabilities."
        )


def _picture() -> InputError:
    return InputError(
        "The values run from 0 to 255: a mask saved as a picture. Divide them by 255, and declare "
        "them as probabilities."
    )


def _commonest(cells: np.ndarray) -> np.ndarray:
    """The two commonest values with their counts, unless a sample shows that there are many."""
    found = np.zeros((2, 2))
    for row in found:
        sample = Counter(cells[:: cells.size // 64 | 1].tolist())
        if not sample or 4 * (top := sample.most_common(1)[0])[1] < sample.total():
            break
        rest = cells[cells != top[0]]
        row[:], cells = (top[0], cells.size - rest.size), rest
    return found


def _count_outliers(clip: np.ndarray, low: float, high: float) -> int:
    """Count the values outside PROBABILITY_RANGE. `low` and `high` are the clip's extremes."""
    lower_bound, upper_bound = PROBABILITY_RANGE
    below_count = np.count_nonzero(clip < lower_bound) if low < lower_bound else 0
    above_count = np.count_nonzero(clip > upper_bound) if high > upper_bound else 0
    return int(below_count + above_count)


@dataclass(frozen=True)
class Survey:
    """What only the whole file can tell. Each field has a row for each clip."""

    lows: np.ndarray
    highs: np.ndarray
    commonest: np.ndarray
    hashes: np.ndarray
    outlier_counts: np.ndarray

    @classmethod
    def of(cls, exact: np.ndarray, low: np.ndarray, high: np.ndarray) -> "Survey":
        clips = exact.reshape(len(exact), -1)
        hashes = b"".join(xxhash.xxh3_128_digest(c.astype(np.float32, copy=False)) for c in clips)
        by_clip = np.frombuffer(hashes, np.uint8).reshape(len(clips), -1)
        lows, highs = low.min(1), high.max(1)
        outlier_counts = np.array(list(map(_count_outliers, clips, lows, highs)))
        return cls(lows, highs, np.array([_commonest(c) for c in clips]), by_clip, outlier_counts)

    @classmethod
    def from_stored(cls, fields: Mapping[str, np.ndarray]) -> "Survey":
        """Also read the fields that release 0.3.0 stored, which lack `outlier_counts`.

        That release took one outlier as proof of logits, so such a clip counts in full.
        """
        lower_bound, upper_bound = PROBABILITY_RANGE
        has_outliers = (fields["lows"] < lower_bound) | (fields["highs"] > upper_bound)
        return cls(**{"outlier_counts": has_outliers * CLIP_CELLS, **fields})

    @property
    def low(self) -> float:
        return self.lows.min()

    @property
    def high(self) -> float:
        return self.highs.max()

    def check(self, values: Values, *, trusted: bool = False) -> None:
        """`trusted` is for a declaration that was made on purpose, and that nobody else sees."""
        if self.low >= 0 and self.high == 255:
            raise _picture()
        outlier_count, value_count = int(self.outlier_counts.sum()), len(self.hashes) * CLIP_CELLS
        looks_like_probabilities = outlier_count * VALUES_PER_OUTLIER <= value_count
        if looks_like_probabilities == (values is Values.PROBABILITIES):
            return
        extremes = f"between {self.low:g} and {self.high:g}"
        bounds = "[{:g}, {:g}]".format(*PROBABILITY_RANGE)
        if values is Values.PROBABILITIES:
            raise MisdeclaredError(
                f"{outlier_count:,} of {value_count:,} values lie outside {bounds}, which is more "
                f"than {1 / VALUES_PER_OUTLIER:.1%}, so the values are not probabilities. They lie "
                f"{extremes}. {self._suggest_remedy(outlier_count / value_count)}"
            )
        if (self.low, self.high) == (0, 1) and self.prethresholded:
            raise MisdeclaredError(
                "The values are 0 and 1, not logits. Declare them as probabilities."
            )
        if not trusted:
            observation = f"All values lie {extremes}"
            if outlier_count:
                observation = f"All but {outlier_count:,} of {value_count:,} values lie in {bounds}"
            raise MisdeclaredError(
                f"{observation}, so they look like "
                "probabilities. If they are, declare them as probabilities. But if they are the "
                "logits of a network that has hardly learnt yet, that would give a wrong score: "
                "score them with `etide score --values logits`, and submit once it has learnt."
            )

    def _suggest_remedy(self, outlier_share: float) -> str:
        """For values that were declared as probabilities, and have too many outliers."""
        otherwise = "If they are logits, declare them as logits."
        if self.low >= 0:
            return f"If they are scaled, as in percent, divide them. {otherwise}"
        if outlier_share < 0.5:  # most logits of sparse frames lie below the range
            return f"If they are the output of a regression, clip them to [0, 1]. {otherwise}"
        return "Declare them as logits."

    @property
    def prethresholded(self) -> bool:
        """Two values, apart from at most one odd cell for every hundred of the rarer value."""
        common = Counter[float]()
        for value, count in self.commonest[self.commonest[..., 1] > 0].tolist():
            common[value] += int(count)
        counts = [count for _, count in common.most_common(2)]
        odd = len(self.hashes) * CLIP_CELLS - sum(counts)
        return len(counts) == 2 and odd <= max(_FEW_CELLS, counts[1] // 100)

    @property
    def fingerprint(self) -> str:
        """Equal for equal predictions, whatever their file's format and layout."""
        return xxhash.xxh3_128_hexdigest(self.hashes.tobytes())
