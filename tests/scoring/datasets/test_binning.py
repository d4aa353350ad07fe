import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoring.datasets.binning import Grid, bin_events
from scoring.datasets.options import SensorSize
from scoring.datasets.readers.columns import Events
from scoring.datasets.readers.standard import standardise
from tests.scoring.datasets.recordings import EVENT, HD, binned, make_events, plain_frames


def chunks_of(events, count=1):
    parts = np.array_split(events, count)
    return standardise((Events(*(part[column] for column in "txyp")) for part in parts), None)


@given(
    seed=st.integers(0, 99),
    frames=st.integers(2, 300),
    size=st.builds(SensorSize, st.integers(30, 1300), st.integers(30, 800)),
    start=st.sampled_from([0, 359_000_000, 1_700_000_000_000_000]),
    jitter=st.sampled_from([1, 50, 1_000_000]),
    chunks=st.integers(1, 7),
)
def test_it_matches_the_plain_rule(seed, frames, size, start, jitter, chunks):
    events = make_events(seed, frames, size, per_frame=20, start=start)
    events["t"][1:] -= np.random.default_rng(seed).integers(jitter, size=len(events) - 1)
    found, tally = binned(chunks_of(events, chunks), size)
    assert np.array_equal(found, plain_frames(events, size))
    assert tally.before_start == np.count_nonzero(events["t"] < start)


def test_frame_edges_are_exact_thirtieths():
    times = [0, 33_333, 33_334, 66_666, 66_667, 99_999, 100_000]
    events = np.array([(t, 10 * number, 0, 1) for number, t in enumerate(times)], EVENT)
    frames, _ = binned(chunks_of(events), SensorSize(128, 128))
    assert [np.flatnonzero(frame).tolist() for frame in frames] == [[0, 10], [20, 30], [40, 50]]


@pytest.mark.parametrize("ends_outside", [False, True])
def test_a_long_silence_gives_empty_frames(ends_outside):
    events = make_events(frames=10)
    events["t"][-1 if ends_outside else 1500 :] += 20_000_000
    events["x"][-1] = 999 if ends_outside else 0
    frames, tally = binned(chunks_of(events))
    assert (len(frames), tally.outside) == (610, ends_outside)
    assert np.array_equal(frames, plain_frames(events))


def test_memory_does_not_grow_with_the_recording():
    chunks, written = list(chunks_of(make_events(frames=9000, size=HD, per_frame=5), 10)), []
    tracemalloc.start()
    bin_events(chunks, Grid(HD, cropped=True), lambda block: written.append(block.nbytes))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(written) == 9000 * 2 * 180 * 40
    assert peak < 5_000_000
