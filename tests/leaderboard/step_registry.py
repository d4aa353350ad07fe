"""The list of steps that the stateful test chooses from."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    act: Callable
    # Its frequency, relative to the other steps.
    weight: float
    # From the world, each tuple of arguments that it can be tried with.
    targets: Callable
    why_not: Callable


STEPS = []


def step(weight, targets, why_not=lambda *target: None):
    def register(act):
        STEPS.append(Step(act, weight, targets, why_not))
        return act

    return register
