"""Scores for event-camera motion forecasts, as a library."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scoring.local import LocalFigures

__all__ = ["score", "score_baselines"]

# A container's user may not even have the name of a home folder. matplotlib then raises, and numba
# keeps its pickles in a folder called "~" wherever it is run. Both cope with a missing home.
if os.path.expanduser("~") == "~":  # noqa: PTH111
    os.environ["HOME"] = "/nonexistent"


def score(
    predictions: Any,
    truth: Any,
    *,
    values: str | None = None,
    lpips: str | None = "alex",
    device: str = "auto",
    manifest: str | os.PathLike[str] | None = None,
    inputs: Any = None,
    diagnostics: bool = True,
) -> "LocalFigures":
    """Score paths, arrays or tensors of (clips, 10, 2, 128, 128), as `etide score --json` does.

    `values` is "logits" or "probabilities". If it is not given, they must look like logits. A
    `manifest` gives intervals, and `inputs` give slices by activity and motion. With `inputs`,
    `predictions` may be the path of an ONNX model.

    Raises `scoring.errors.InputError` for bad input, and `UnavailableError` if the LPIPS weights
    or the requested GPU cannot be had.
    """
    # Imported here so that `import scoring.protocol` stays free for the command's start-up.
    from scoring import local

    choices = local.Choices.named(values, lpips, device, diagnostics)
    with (
        local.open_as("truth", truth) as actual,
        local.open_inputs(inputs, actual.clips) as given,
        local.open_entry(predictions, actual.clips, given, choices) as entry,
    ):
        clips = local.manifest_for(truth, actual.clips, manifest)
        return local.score_entries([entry], actual, choices, clips, given)[0].figures


def score_baselines(
    inputs: Any,
    truth: Any,
    *,
    lpips: str | None = "alex",
    device: str = "auto",
    manifest: str | os.PathLike[str] | None = None,
    diagnostics: bool = True,
) -> "dict[str, LocalFigures]":
    """What `score` gives for each of the site's baselines, by name."""
    from scoring import local

    choices = local.Choices.named(None, lpips, device, diagnostics)
    with (
        local.open_as("truth", truth) as actual,
        local.open_as("inputs", inputs, actual.clips) as given,
    ):
        entries = local.baseline_entries(given)
        clips = local.manifest_for(truth, actual.clips, manifest)
        scored = local.score_entries(entries, actual, choices, clips, given)
    return {entry.name: each.figures for entry, each in zip(entries, scored, strict=True)}
