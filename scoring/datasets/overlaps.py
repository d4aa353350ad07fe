"""Find files that share events, such as slices of one recording, without using their clocks.

If two slices overlap, the first events of one occur in the other. So the first fingerprints of
every file are looked up in every other file, with one file's fingerprints in memory at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from scoring.datasets.frames import Frames
from scoring.datasets.moments import Link

QUERY_FINGERPRINT_COUNT = 64
# This many hashes must match with the same delay, to the microsecond.
MIN_MATCH_COUNT = 3


def find_overlaps(recordings: Sequence[Frames]) -> Iterator[Link]:
    """Yield a link with the exact delay for each recording that begins inside another."""
    queries = defaultdict(list)
    for index, frames in enumerate(recordings):
        first_fingerprints = _read_unique_fingerprints(frames)[:QUERY_FINGERPRINT_COUNT]
        for value, elapsed_us in first_fingerprints.tolist():
            queries[value].append((index, elapsed_us))
    query_hashes = np.array(list(queries), np.int64)
    for earlier in recordings:
        fingerprints = _read_unique_fingerprints(earlier)
        matches = fingerprints[np.isin(fingerprints["hash"], query_hashes, assume_unique=True)]
        match_counts = Counter(
            (index, elapsed_us - query_elapsed_us)
            for value, elapsed_us in matches.tolist()
            for index, query_elapsed_us in queries[value]
        )
        for (index, delay), match_count in match_counts.most_common():
            if match_count >= MIN_MATCH_COUNT and recordings[index] is not earlier:
                yield Link(earlier, recordings[index], delay, overlapping=True)


def _read_unique_fingerprints(frames: Frames) -> np.ndarray:
    """Read the fingerprints that occur once. A periodic source, such as a hot pixel, repeats."""
    fingerprints = frames.read_fingerprints()
    _, indices, counts = np.unique(fingerprints["hash"], return_index=True, return_counts=True)
    return fingerprints[np.sort(indices[counts == 1])]
