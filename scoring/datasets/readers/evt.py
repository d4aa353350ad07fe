"""The words of Prophesee's EVT2, EVT2.1 and EVT3, with the time rules of its own OpenEB decoders.

faery will not do for these: it gives times to events that have none, and misreads wraps and
backward time words. Each decoder fills the columns until they are nearly full, and returns how many
words it took and how many events it gave. What it must remember is in `state`.
"""

import numpy as np

from scoring.kernels.compiling import compiled

# The places in `state`. UNTIMED counts the events that came before their time or address.
HIGH, LOW, WRAPPED, ROW, COLUMN, UNTIMED = range(6)
NOT_YET = -1
_MOST_EVENTS_A_WORD = 32
_EVT2_WRAP, _EVT3_WRAP = 1 << 34, 1 << 24
# A smaller step back is taken as it stands.
_EVT2_LEAST_WRAP, _EVT3_LEAST_WRAP = _EVT2_WRAP - 64 - 10_000, _EVT3_WRAP // 2

_compiled = compiled(nogil=True, error_model="numpy")


def new_state(origin: int) -> np.ndarray:
    return np.array([NOT_YET, 0, origin, NOT_YET, NOT_YET, 0], np.int64)


@_compiled
def decode_evt2(
    words: np.ndarray,
    state: np.ndarray,
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    on: np.ndarray,
) -> tuple[int, int]:
    """Also EVT2.1, whose 64-bit words are an EVT2 word above a mask of 32 neighbours."""
    with_masks = words.itemsize == 8
    high, wrapped, taken, given = state[HIGH], state[WRAPPED], 0, 0
    while taken < len(words) and given < len(t) - _MOST_EVENTS_A_WORD:
        whole = np.int64(words[taken])
        word = whole >> 32 & 0xFFFFFFFF if with_masks else whole
        mask = whole & 0xFFFFFFFF if with_masks else 1
        kind, taken = word >> 28, taken + 1
        if kind == 8:
            earlier, high = high, (word & 0xFFFFFFF) << 6
            if earlier - high >= _EVT2_LEAST_WRAP:
                wrapped += _EVT2_WRAP
        elif kind <= 1:
            column = word >> 11 & 2047
            while mask:
                if mask & 1 and high == NOT_YET:
                    state[UNTIMED] += 1
                elif mask & 1:
                    t[given] = wrapped + high + (word >> 22 & 63)
                    x[given], y[given], on[given] = column, word & 2047, kind
                    given += 1
                mask, column = mask >> 1, column + 1
    state[HIGH], state[WRAPPED] = high, wrapped
    return taken, given


@_compiled
def decode_evt3(
    words: np.ndarray,
    state: np.ndarray,
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    on: np.ndarray,
) -> tuple[int, int]:
    high, low, wrapped, row, base = (
        state[HIGH],
        state[LOW],
        state[WRAPPED],
        state[ROW],
        state[COLUMN],
    )
    taken, given = 0, 0
    while taken < len(words) and given < len(t) - _MOST_EVENTS_A_WORD:
        kind, content = np.int64(words[taken]) >> 12, np.int64(words[taken]) & 4095
        taken += 1
        # `address` has the polarity in bit 11, and the column of the mask's first bit below it.
        address, mask, width = base, np.int64(0), 0
        if kind == 2:  # one event
            address, mask = content, np.int64(1)
        elif kind == 4 or kind == 5:  # twelve or eight neighbours
            width = 12 if kind == 4 else 8
            mask = content & (1 << width) - 1
        elif kind == 8:
            earlier, high = high, content << 12
            low = low if high == earlier else 0
            if earlier - high >= _EVT3_LEAST_WRAP:
                wrapped += _EVT3_WRAP
        elif high == NOT_YET:
            continue
        elif kind == 0:
            row = content & 2047
        elif kind == 1:  # a row of exposure measurements, which are not events
            row = NOT_YET
        elif kind == 3:
            base = content
        elif kind == 6:
            low = content

        column = address & 2047
        while mask:
            if mask & 1 and (row == NOT_YET or address == NOT_YET):
                state[UNTIMED] += 1
            elif mask & 1:
                t[given], x[given], y[given], on[given] = (
                    wrapped + high + low,
                    column,
                    row,
                    address >> 11,
                )
                given += 1
            mask, column = mask >> 1, column + 1
        if width and base != NOT_YET:
            base = base & 2048 | min((base & 2047) + width, 2047)
    state[HIGH], state[LOW], state[WRAPPED], state[ROW], state[COLUMN] = (
        high,
        low,
        wrapped,
        row,
        base,
    )
    return taken, given
