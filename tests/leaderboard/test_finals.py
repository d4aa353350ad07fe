"""Closing freezes each team's choice; revealing shows the final board, whose places stand."""

import io

import pytest
from django.test import Client
from django.utils import timezone

from leaderboard.models import AuditEntry, Benchmark, Invitation
from leaderboard.services import accounts, finals, jobs, setbacks, teams
from tests.leaderboard.site import TRUTH, Person, board, names, work
from tests.support import make_logits, make_truth, npy

pytestmark = pytest.mark.usefixtures("bench")
ENTRIES = "/admin/leaderboard/submission/"


def tool(name):
    return f"/admin/leaderboard/benchmark/{Benchmark.objects.get().pk}/{name}/"


def close():
    Benchmark.objects.update(closes_at=timezone.now())


def reveal():
    finals.reveal(None, Benchmark.objects.get())


def final():
    return names("?board=final")


def overfitted():
    logits = make_logits(TRUTH, noise=1)
    logits[3:5] = make_logits(TRUTH[3:5], noise=9)
    return logits


def fail_next_job():
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")


def test_a_team_has_one_finalist_and_nothing_shows_before_the_reveal(owner, outsider, admin):
    best_public = outsider.score("Overfitted", overfitted())
    outsider.score("Would have won", noise=1.5)
    outsider.score("Anonymous", noise=0.5, visibility="anonymous")
    owner.score("Passed over", noise=1)
    owner.call("post", f"entries/{owner.score('Nominated').key}/nomination")
    assert "Only a closed benchmark" in admin.browser.get(tool("reveal"), follow=True).text

    close()
    finals.place_latecomers()
    assert "closed" in outsider.call("post", f"entries/{best_public.key}/nomination").text
    save = admin.open_form(tool("reveal"))
    assert "cannot be undone" in save()
    assert Client().get("/boards/bench/?board=final").status_code == 404
    assert outsider.entry(best_public)["final"] is None

    assert "The final board is public" in save(understood="on")
    assert final() == [(1, "Nominated"), (2, "Overfitted")]
    assert outsider.entry(best_public)["final"]["rank"] == 2


def test_deleting_the_account_after_closing_does_not_change_the_choice(owner, outsider):
    owner.score("Passed over", noise=1)
    nominated = owner.score("Nominated", visibility="private")
    owner.call("post", f"entries/{nominated.key}/nomination")
    outsider.score("Rival", noise=3)
    close()
    accounts.delete_account(owner.user)
    reveal()
    assert final() == [(1, "Rival")]


def test_the_reveal_is_confirmed_only_for_the_state_that_was_shown(owner, admin):
    submission = owner.score()
    close()
    confirm = admin.open_form(tool("reveal"))
    admin.press(ENTRIES, "hide", _selected_action=submission.pk)
    page = confirm(understood="on")
    assert "out of date" in page and "Show it again" in page
    assert not Benchmark.objects.get().has_final_board


def test_changes_after_closing_do_not_change_the_choice(owner, outsider):
    owner.score("Public", noise=3)
    better = owner.score("Private", noise=1, visibility="private")
    chosen, _ = outsider.score("Chosen", noise=1), outsider.score("Reserve", noise=2)
    close()
    owner.call("patch", f"entries/{better.key}", visibility="public")
    outsider.call("delete", f"entries/{chosen.key}")
    reveal()
    finals.place_latecomers()
    assert final() == [(1, "Public")]


def test_the_reveal_page_lists_what_is_open_and_latecomers_get_their_places(owner, outsider, admin):
    third = Person("third")
    teams.create(third.user, "Third")
    hidden = third.score("Was hidden", noise=3)
    admin.press(ENTRIES, "hide", _selected_action=hidden.pk)
    failed = outsider.send("Had failed", noise=2)
    fail_next_job()
    queued = [owner.send("Worse", noise=4), owner.send("Was queued", noise=1)]
    close()
    page = admin.browser.get(tool("reveal")).context
    assert [list(page[state]) for state in ("queued", "failed", "hidden")] == [
        queued,
        [failed],
        [hidden],
    ]

    reveal()
    assert final() == []
    admin.press(ENTRIES, "show", _selected_action=hidden.pk)
    assert final() == [(1, "Was hidden")]
    admin.press(ENTRIES, "requeue", _selected_action=failed.pk)
    work()
    finals.place_latecomers()
    assert final() == [(1, "Was queued"), (2, "Had failed"), (3, "Was hidden")]
    assert AuditEntry.objects.filter(action="joined the final board late").count() == 2


def test_hiding_a_finalist_disqualifies_its_team(owner, outsider, admin):
    winner, _ = owner.score("Winner", noise=1), owner.score("Reserve", noise=1.5)
    outsider.score("Second")
    close()
    reveal()
    admin.press(ENTRIES, "hide", _selected_action=winner.pk)
    finals.place_latecomers()
    assert final() == [(1, "Second")]


def test_a_wrong_closing_time_reveals_nothing_and_can_be_corrected(owner, admin):
    entry = owner.score(visibility="private")

    def move_to(day):
        return admin.open_form(tool("change"))(closes_at_0=day, closes_at_1="12:00")

    assert "you can still correct the time" in move_to("2001-01-01")
    assert "Closes at: None to 2001-01-01 12:00" in AuditEntry.objects.first().detail
    finals.place_latecomers()
    assert owner.entry(entry)["final"] is None
    assert "sent after the closing time" in admin.browser.get(tool("reveal")).text
    owner.call("patch", f"entries/{entry.key}", visibility="public")

    move_to("2999-01-01")
    owner.score("Worse", noise=3)
    close()
    reveal()
    assert final() == [(1, "Method")]
    assert "with hindsight" in move_to("2999-01-01")
    assert "changed successfully" in admin.open_form(tool("change"))(quota=7)


def test_a_person_submits_for_one_team_where_a_benchmark_closes(owner, admin):
    owner.score()
    teams.leave(owner.user)
    teams.create(owner.user, "Second chance")
    owner.score(noise=3)
    Benchmark.objects.update(closes_at="2999-01-01T00:00Z")
    teams.leave(owner.user)
    teams.create(owner.user, "Third chance")
    assert "each person submits for one team" in owner.begin(1000).text
    close()
    assert "more than one team: owner" in admin.browser.get(tool("reveal")).text


def test_rejoining_ones_team_allows_submitting_again(owner):
    Benchmark.objects.update(closes_at="2999-01-01T00:00Z")
    owner.score()
    teams.leave(owner.user)
    teams.accept(owner.user, Invitation.objects.get().pk)
    assert owner.begin(1000).status_code == 201


@pytest.mark.parametrize("change", [("delete", {}), ("patch", {"visibility": "private"})])
def test_final_places_stand(owner, outsider, change):
    winner = owner.score("Winner", noise=1)
    outsider.score("Second")
    close()
    reveal()
    owner.call(change[0], f"entries/{winner.key}", **change[1])
    assert (final(), board("?board=final")["held_places"]) == ([(2, "Second")], [1])
    for address in ("/", "/boards/bench/", "/boards/bench/?q=winner"):
        page = Client().get(address).text
        assert "place 1." in page and "Winner" not in page
    assert AuditEntry.objects.first().submission == winner


def test_a_private_finalist_holds_its_place_until_it_is_shown(owner, outsider):
    best, other = (owner.score(f"Noise {n}", noise=n, visibility="private") for n in (1, 2))
    outsider.score("Second", noise=3)
    close()
    reveal()
    assert (final(), owner.entry(best)["final"]["rank"]) == ([(2, "Second")], 1)
    assert "shows on the final board only" in owner.browser.get(best.get_absolute_url()).text
    for entry in (best, other):
        owner.call("patch", f"entries/{entry.key}", visibility="public")
    assert final() == [(1, "Noise 1"), (2, "Second")]


@pytest.mark.parametrize("revealed", [False, True])
def test_a_rescore_previews_the_final_board(owner, outsider, admin, revealed):
    corrected = TRUTH.copy()
    corrected[3:5] = make_truth(2, seed=5)
    old_winner = owner.score("Old winner")
    outsider.score("New winner", make_logits(corrected, noise=3))
    close()
    if revealed:
        reveal()
        owner.call("delete", f"entries/{old_winner.key}")
    admin.browser.post(tool("truth"), {"truth": io.BytesIO(npy(corrected))})
    form = {
        "reason": "R",
        "dataset": Benchmark.objects.get().datasets.last().pk,
        "backbone": "alex",
    }
    page = admin.browser.post(tool("rescore"), form).url
    work("rank", "lpips")

    rows = admin.browser.get(page).context["final_rows"]
    assert [(r["submission"].name, r["old_rank"], r["new_rank"]) for r in rows] == [
        ("New winner", 2, 1),
        ("Old winner", 1, 2),
    ]


def test_a_revealed_challenge_opens_on_its_final_board(owner, outsider):
    outsider.score("Overfitted", overfitted())
    owner.score("Sound")
    close()
    assert "have not revealed the final one" in Client().get("/boards/bench/").text
    reveal()
    for address, first in {
        "/": "Sound",
        "/boards/bench/": "Sound",
        "/boards/bench/?board=public": "Overfitted",
    }.items():
        page = Client().get(address).text
        assert min(["Sound", "Overfitted"], key=page.index) == first and "Final board" in page
    assert "?board=public&amp;sort=mse" in page
    assert names()[0] == (1, "Overfitted")  # programs get what they got before


def test_the_seed_waits_for_the_reveal(admin):
    Benchmark.objects.update(seed="7")
    close()
    publish = admin.open_form(tool("publish"))
    assert "Reveal the final board first" in publish(what="seed", allowed="on")
    reveal()
    assert "The seed is public" in publish(what="seed", allowed="on")
