"""Values look like probabilities if at least 99.9% of a file's lie in [-1, 2]."""

import numpy as np
import pytest

import scoring
from scoring.errors import MisdeclaredError
from tests.support import assert_same_figures, make_scenes

TRUTH = make_scenes(2)
MAX_OUTLIERS = TRUTH.size // 1000


def make_regression_output(outlier_count, outlier=2.3):
    """All outliers are in the first frame, as the rule is about the whole file."""
    values = (0.6 * TRUTH + np.random.default_rng(0).normal(0, 0.05, TRUTH.shape)).astype("f4")
    values.flat[:outlier_count] = outlier
    return values


@pytest.mark.parametrize(("count", "outlier"), [(1, 2.3), (MAX_OUTLIERS, -1e30), (9, 1e30)])
def test_a_few_outliers_are_clipped_and_do_not_make_logits(count, outlier):
    values = make_regression_output(count, outlier)
    with pytest.raises(MisdeclaredError, match=f"All but {count} of .* look like probabilities"):
        scoring.score(values, TRUTH, lpips=None)
    result, expected = (
        scoring.score(each, TRUTH, values="probabilities") for each in (values, values.clip(0, 1))
    )
    assert_same_figures(result, expected)


def test_one_more_outlier_makes_logits():
    values = make_regression_output(MAX_OUTLIERS + 1)
    with pytest.raises(MisdeclaredError, match=r"more than 0\.1%.*clip them to \[0, 1\]"):
        scoring.score(values, TRUTH, values="probabilities", lpips=None)
    assert scoring.score(values, TRUTH, lpips=None)["values"] == "logits"


def test_the_gpu_path_clips_outliers_too(checked_gpu):
    values, options = make_regression_output(9, 1e30), {"values": "probabilities", "lpips": None}
    result = scoring.score(values, TRUTH, device="cuda", **options)
    assert checked_gpu.clips
    assert_same_figures(result, scoring.score(values.clip(0, 1), TRUTH, device="cpu", **options))
