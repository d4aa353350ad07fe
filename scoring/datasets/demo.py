"""The demo's two benchmarks: simulated recordings, prepared like anyone's own."""

import tempfile
from pathlib import Path

import numpy as np

from scoring.compatibility import expand_path
from scoring.datasets.options import About
from scoring.datasets.randomness import bits_for
from scoring.datasets.simulator import scenes
from scoring.datasets.simulator.sensor import record, step_times
from scoring.protocol import SIZE

SCENES = ("traffic", "high-speed")
SEED = 1
# For each split, the number of recordings and their seconds. 4.8 s hold five test clips.
RECORDINGS = {"train": (16, 2.6), "val": (4, 3.8), "test": (8, 4.8)}
SLOWEST, FASTEST = 0.6, 1.7
ABOUT = {
    scene: About(
        f"{title} (simulated)",
        f"{subject} Every event comes from a simulated camera, so scores here say nothing about "
        f"{real} or any other real recording.",
        "Made by Etide Eval's event-camera simulator.",
        "Simulated data, free to use.",
        simulated=True,
    )
    for scene, title, subject, real in (
        ("traffic", "Traffic", "Vehicles and pedestrians, by day and by night.", "eTraM"),
        ("high-speed", "High speed", "A propeller among thrown, spinning objects.", "E-3DTrack"),
    )
}


def prepare_demo(scene: str, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        simulate_all(scene, Path(folder))
        prepare_simulated(scene, Path(folder), expand_path(out))


def simulate_all(scene: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for split, (count, seconds) in RECORDINGS.items():
        simulate(scene, split, count, seconds, folder)


def prepare_simulated(scene: str, folder: Path, out: Path) -> None:
    from scoring.datasets.prepare import prepare  # importing it compiles the binning

    prepare("events", folder, out, seed=SEED, about=ABOUT[scene])


def simulate(scene: str, split: str, count: int, seconds: float, folder: Path) -> None:
    for number, pace in enumerate(np.geomspace(SLOWEST, FASTEST, count)):
        rng = np.random.Generator(bits_for(SEED, scene, split, str(number)))
        times, crowd = step_times(seconds), int(rng.integers(2, 5))
        if scene == "traffic":
            night = number % 3 == 1
            stage = scenes.traffic(times, rng, pace=pace, crowd=crowd, night=night)
            label = "night" if night else "day"
        else:
            stage, label = scenes.high_speed(times, rng, pace=pace, crowd=crowd), "throw"
        path = folder / f"{split}_{label}_{number:02}.npz"
        np.savez(path, events=record(stage, seconds, rng), width=SIZE, height=SIZE)
