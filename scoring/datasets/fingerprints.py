"""Hashes of short event sequences, which identify the same events in different files.

A hash covers the pixels, polarities and intervals of eight consecutive timestamps. It depends
neither on the clock's origin nor on the order of events with equal timestamps. The smallest hash
of each time window is stored, so the size follows a recording's duration, not its event count.
Two files that share events store at least two thirds of the same hashes there, on average,
however their windows are aligned.
"""

from collections.abc import Iterable, Iterator

import numba
import numpy as np

from scoring.datasets.binning import TOO_LATE, any_column
from scoring.datasets.readers.columns import Events
from scoring.engine.pipeline import map_ahead
from scoring.kernels.compiling import compiled

# `elapsed_us` counts from the recording's first event.
FINGERPRINT_DTYPE = np.dtype([("hash", "<i8"), ("elapsed_us", "<i8")])
WINDOW_US = 2048
_TIMESTAMPS_PER_HASH = 8
_BITS_PER_TIMESTAMP = 64 // _TIMESTAMPS_PER_HASH
_MULTIPLIER = 0x2545F4914F6CDD1D
# Indices in the kernel's `state`.
_FIRST_TIME, _PREVIOUS_TIME, _ROLLING_HASH, _TIMESTAMP_COUNT = range(4)


class FingerprintSampler:
    def __init__(self) -> None:
        # Hash 0 marks an empty window. Pages that are never touched take no memory.
        self._windows = np.zeros(TOO_LATE // WINDOW_US, FINGERPRINT_DTYPE)
        self._state = np.zeros(4, np.int64)

    def sample_chunks(self, chunks: Iterable[Events]) -> Iterator[Events]:
        """Yield `chunks` unchanged, and record their fingerprints on one other thread."""
        return map_ahead(self._sample_chunk, enumerate(chunks), 1, "fingerprinting", spare=0)

    def _sample_chunk(self, index: int, chunk: Events) -> Events:
        if index == 0:
            self._state[[_FIRST_TIME, _PREVIOUS_TIME]] = chunk.t[0]
        _update_windows(*chunk, self._state, self._windows["hash"], self._windows["elapsed_us"])
        return chunk

    def get_fingerprints(self, duration_us: int) -> np.ndarray:
        """Return one fingerprint for each non-empty window, in time order."""
        windows = self._windows[: duration_us // WINDOW_US + 1]
        return windows[windows["hash"] != 0]


_SIGNATURE = (
    *map(any_column, (numba.int64, numba.uint16, numba.uint16, numba.boolean)),
    *(numba.int64[::1], numba.int64[:], numba.int64[:]),
)


@compiled(_SIGNATURE, nogil=True, error_model="numpy")
def _update_windows(
    t: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    on: np.ndarray,
    state: np.ndarray,
    window_hashes: np.ndarray,
    window_times: np.ndarray,
) -> None:
    first_time, previous_time = state[_FIRST_TIME], state[_PREVIOUS_TIME]
    rolling_hash, timestamp_count = state[_ROLLING_HASH], state[_TIMESTAMP_COUNT]
    for index in range(len(t)):
        interval = t[index] - previous_time
        # The hash is complete once the timestamp changes. That is unpredictable, so it is a
        # factor and not a branch.
        is_complete = np.int64(interval != 0)
        timestamp_count += is_complete
        window = np.uint64(previous_time - first_time) // np.uint64(WINDOW_US)
        if timestamp_count > _TIMESTAMPS_PER_HASH and window < np.uint64(len(window_hashes)):
            # Negative, so that every candidate is smaller than an empty window's 0.
            candidate = (rolling_hash | -(2**63)) * is_complete
            if candidate < window_hashes[window]:
                window_hashes[window] = candidate
                window_times[window] = previous_time - first_time
        address = np.int64(x[index]) | np.int64(y[index]) << 16 | np.int64(on[index]) << 32
        mixed = address * _MULTIPLIER
        rolling_hash <<= _BITS_PER_TIMESTAMP * is_complete
        rolling_hash += (mixed ^ mixed >> 32) + interval * _MULTIPLIER
        previous_time = t[index]
    state[_PREVIOUS_TIME], state[_ROLLING_HASH] = previous_time, rolling_hash
    state[_TIMESTAMP_COUNT] = timestamp_count
