import threading
from datetime import timedelta

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from leaderboard.models import Benchmark, Submission
from leaderboard.services import jobs, setbacks, teams
from tests.leaderboard.site import INPUTS, TRUTH, make_benchmark, material, names, work
from tests.support import make_logits, make_scenes, npy


@pytest.fixture(autouse=True)
def _two_a_day(bench):
    Benchmark.objects.update(quota=2)


def test_a_spent_quota_names_its_next_slot_and_then_rolls_on(owner, mate):
    first, _ = owner.score(noise=1), mate.score(noise=2)
    free_at = first.created_at + timedelta(hours=24)
    assert f"{free_at:%Y-%m-%d %H:%M:%S} UTC" in owner.begin(1000).text
    assert f"{free_at:%Y-%m-%d %H:%M} UTC" in mate.browser.get("/boards/bench/submit/").text

    Submission.objects.filter(pk=first.pk).update(created_at=timezone.now() - timedelta(hours=24))
    assert owner.remaining() == 1


def test_only_a_revealed_score_is_charged(owner):
    refused = owner.score(array=np.full(TRUTH.shape, np.nan, "f4"))
    assert "Clip 0, frame 0" in owner.entry(refused)["message"]
    cancelled = owner.send()
    assert owner.remaining() == 1
    owner.call("delete", f"entries/{cancelled.key}")
    work()
    assert owner.entry(cancelled)["metrics"] is None
    assert owner.remaining() == 2


def test_withdrawing_gives_no_slot_back(owner):
    owner.call("delete", f"entries/{owner.score().key}")
    assert (owner.remaining(), names()) == (1, [])


def test_changing_team_gives_no_slot_back(owner, mate):
    mate.score()
    teams.leave(mate.user)
    teams.create(mate.user, "Fresh start")
    assert (owner.remaining(), mate.remaining()) == (1, 1)


@pytest.mark.django_db(transaction=True)
def test_simultaneous_submits_cannot_overspend(owner, mate):
    content = npy(make_logits(TRUTH).astype("f2"))
    ready = [(person, person.upload(content)) for person in (owner, mate) * 3]
    start, statuses = threading.Barrier(len(ready)), []

    def submit(person, upload):
        start.wait()
        statuses.append(person.call("post", "submissions", upload=upload, name="M").status_code)
        connection.close()

    threads = [threading.Thread(target=submit, args=pair) for pair in ready]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(statuses) == [201, 201, 403, 403, 403, 403]


def test_the_same_predictions_point_to_the_teams_own_entry(owner, mate):
    first = owner.score("First")
    again = mate.score("Again", np.moveaxis(make_logits(TRUTH), 2, 4).astype("f8"))
    assert (mate.entry(again)["status"], mate.entry(again)["duplicate_of"]) == (
        "duplicate",
        first.key,
    )
    assert (mate.remaining(), names()) == (1, [(1, "First")])


def test_another_teams_equal_predictions_are_scored_and_flagged_to_admins(owner, outsider, admin):
    secret = owner.score("Theirs", visibility="private")
    copy = outsider.score("Copy")
    outsider.score("Unrelated", noise=3)
    assert outsider.entry(copy)["status"] == "ranked"
    assert secret.key not in str(outsider.entry(copy))
    flagged = (
        admin.browser.get("/admin/leaderboard/submission/?flag=equal").context["cl"].result_list
    )
    assert {entry.name for entry in flagged} == {"Theirs", "Copy"}


def test_misdeclared_values_are_put_right_without_a_second_upload(owner):
    mask = owner.score(array=make_logits(TRUTH) > 0)
    assert "Score the same file as probabilities" in owner.browser.get(mask.get_absolute_url()).text
    owner.press(mask.get_absolute_url(), "redeclare")
    work()
    entry = owner.entry(mask)
    assert (entry["status"], entry["values"], entry["prethresholded"]) == (
        "ranked",
        "probabilities",
        True,
    )
    assert owner.remaining() == 1


def test_a_suspended_team_cannot_submit(owner, admin):
    team = owner.user.membership.team
    admin.browser.post(
        "/admin/leaderboard/team/", {"action": "suspend", "_selected_action": team.pk}
    )
    assert "suspended" in owner.begin(1000).text


def test_a_wrong_order_is_refused_free_by_the_inputs_and_never_by_the_truth(owner):
    truth, inputs = (make_scenes(6, noise_seed=seed) for seed in (1, 2))
    make_benchmark("related", material(truth, inputs))
    make_benchmark("unrelated", material(truth, make_scenes(6, seed=5)))
    joined = make_logits(truth)[[0, 2, 4, 1, 3, 5]]
    refused, scored = (owner.score(array=joined, slug=slug) for slug in ("related", "unrelated"))
    assert (refused.state, "multi-GPU" in refused.message, scored.state) == (
        "refused",
        True,
        "scored",
    )
    assert owner.api.get("/api/v1/benchmarks/related/quota").json()["remaining"] == 100


@pytest.mark.parametrize("values", ["logits", "probabilities"])
def test_the_benchmarks_own_inputs_are_refused(owner, values):
    make_benchmark("based", material(inputs=INPUTS))
    entry = owner.score(array=INPUTS.astype("f4"), slug="based", values=values)
    assert ("benchmark's inputs" in entry.message, entry.misdeclared) == (True, False)
    repeated = owner.score(array=INPUTS[:, :1].repeat(10, 1), slug="based", values="probabilities")
    assert repeated.state == "scored"


@pytest.mark.parametrize("action", ["requeue", "rescore_selected"])
def test_an_admin_scores_a_failed_submission_without_using_the_quota(action, owner, admin):
    submission = owner.send()
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    url = "/admin/leaderboard/submission/"
    admin.press(url, action, _selected_action=submission.pk, reason="Again")
    assert owner.remaining() == 2
    work()
    assert (names(), owner.remaining()) == ([(1, "Method")], 2)
