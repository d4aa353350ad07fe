import numpy as np
import pytest
from scipy import stats

import scoring
from scoring.results.metrics import RANKING
from scoring.results.sums import GroupSums
from tests.support import make_logits, make_manifest, make_truth


def counts(hits, unions):
    return GroupSums(RANKING, np.array([[hits], [unions]], float))


def simulate(rng, groups, gain=0.0):
    """Recordings that differ in size and difficulty, around a true aIoU of 0.3 + gain."""
    unions = rng.integers(5_000, 20_000, (groups, 1)).repeat(10, axis=1)
    iou = 0.3 + rng.normal(0, 0.06, (groups, 1))
    better = iou + gain + rng.normal(0, 0.01, (groups, 1))
    return [counts(rng.binomial(unions, p.clip(0, 1)), unions) for p in (iou, better)]


@pytest.mark.parametrize("groups", [5, 10, 30])
def test_intervals_cover_the_true_value_about_95_times_in_100(groups):
    rng = np.random.default_rng(groups)
    covered = []
    for _ in range(2000):
        base, better = simulate(rng, groups, gain=0.02)
        (low, high), (least, most) = base.intervals()[0], better.minus(base)[0]
        covered.append((low < 0.3 < high, least < 0.02 < most))
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.025)


def test_equal_groups_give_the_textbook_t_interval():
    hits = np.array([[20], [35], [31], [44]])
    expected = stats.t.interval(0.95, 3, hits.mean() / 100, stats.sem(hits[:, 0] / 100))
    assert counts(hits, np.full((4, 1), 100)).intervals()[0] == pytest.approx(expected)


def test_one_group_has_no_interval():
    assert simulate(np.random.default_rng(0), 1)[0].intervals()[0] is None


def test_only_public_clips_count_and_roles_change_the_signature(tmp_path):
    truth = make_truth(4)
    logits = make_logits(truth)
    path = tmp_path / "manifest.json"
    path.write_text(make_manifest(["public", "public", "private", "showcase"]).to_json())

    found = scoring.score(logits, truth, lpips=None, manifest=path)

    alone = scoring.score(logits[:2], truth[:2], lpips=None)
    assert found["metrics"] == pytest.approx(alone["metrics"], abs=1e-12)
    assert found["interval"][0] < found["metrics"]["aiou"] < found["interval"][1]
    assert found["signature"] != scoring.score(logits, truth, lpips=None)["signature"]
