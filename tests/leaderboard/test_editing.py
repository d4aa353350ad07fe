"""A form writes only what its user changed, and details are taken as people type them."""

import pytest
from django.contrib.auth.models import Group

from leaderboard.models import Benchmark, Submission, User
from leaderboard.services import jobs, setbacks
from tests.leaderboard.site import TRUTH, board
from tests.support import make_logits, npy

pytestmark = pytest.mark.usefixtures("bench")


def test_an_old_edit_page_undoes_no_later_change(owner, mate):
    entry = owner.score(description="Two\nlines", latency_ms=0.1)
    save = owner.open_form(f"/entries/{entry.key}/edit/")
    mate.call("patch", f"entries/{entry.key}", visibility="anonymous", latency_ms=5)
    page = save(description="New")
    assert "Saved." in page and "\u201canonymous\u201d now. That change is kept." in page
    (row,) = board()["entries"]
    assert (row["team"], row["description"], row["self_reported"]["latency_ms"]) == (None, "New", 5)


def test_a_conflict_is_named_and_saving_again_settles_it(owner, mate):
    entry = owner.score(visibility="private")
    address = f"/entries/{entry.key}/edit/"
    save = owner.open_form(address)
    mate.call("patch", f"entries/{entry.key}", visibility="anonymous")
    page = save(visibility="public", name="Renamed")
    assert "Visibility has been changed" in page and "is \u201canonymous\u201d now" in page
    assert (owner.entry(entry)["visibility"], owner.entry(entry)["name"]) == ("anonymous", "Method")

    assert "Saved." in owner.form_in(page, address)()
    assert (owner.entry(entry)["visibility"], owner.entry(entry)["name"]) == ("public", "Renamed")


def test_an_admin_hears_of_a_conflict_but_of_no_change_that_nobody_made(bench, admin, owner):
    Benchmark.objects.update(description="Two\nlines", closes_at="2999-01-01T00:00:00.5Z")
    owner.user.groups.create(name="Helpers")
    address = f"/admin/leaderboard/benchmark/{bench.pk}/change/"
    as_sent = dict.fromkeys(("description", "initial-description"), "Two\r\nlines")
    pages = [
        admin.open_form(address)(quota=7, **as_sent),
        admin.open_form(f"/admin/leaderboard/user/{owner.id}/change/")(first_name="A"),
    ]
    assert all("changed successfully" in page and "since this" not in page for page in pages)

    save = admin.open_form(address)
    Benchmark.objects.update(closes_at="2998-01-01T00:00Z")
    page = save(closes_at_0="2997-01-01")
    assert "Closes at has been changed" in page and Benchmark.objects.get().closes_at.year == 2998
    admin.form_in(page, address)()
    assert Benchmark.objects.get().closes_at.year == 2997


def test_an_old_admin_page_undoes_no_later_change(bench, admin, owner):
    save = admin.open_form(f"/admin/leaderboard/benchmark/{bench.pk}/change/")
    Benchmark.objects.update(closes_at="2999-01-01T00:00Z", simulated=True)
    save(quota=9, listed=None)
    saved = Benchmark.objects.values_list("closes_at__year", "simulated", "quota", "listed")
    assert saved.get() == (2999, True, 9, False)

    save = admin.open_form(f"/admin/leaderboard/user/{owner.id}/change/")
    User.objects.filter(pk=owner.id).update(is_active=False)
    owner.user.groups.create(name="Helpers")
    save(first_name="Changed")
    assert (owner.user.first_name, owner.user.is_active) == ("Changed", False)
    assert list(owner.user.groups.all()) == [Group.objects.get()]


@pytest.mark.parametrize(
    ("change", "why"),
    [({"name": "Other"}, "the name"), ({"code_url": "https://example.org"}, "the code link")],
)
def test_changing_what_was_verified_removes_the_mark(owner, admin, change, why):
    entry = owner.score()
    Submission.objects.update(verified=True)
    assert owner.call("patch", f"entries/{entry.key}", name="Method", description="D").json()[
        "verified"
    ]
    assert not owner.call("patch", f"entries/{entry.key}", **change).json()["verified"]
    page = admin.browser.get(f"/admin/leaderboard/submission/{entry.pk}/change/").text
    assert f"no longer verified. The team changed {why}" in page


def test_entries_that_are_on_no_board_are_not_called_public(owner):
    owner.call("delete", f"entries/{owner.score().key}")
    owner.send(noise=3)
    setbacks.fail(jobs.claim("rank", "unlucky").held(), "It broke.")
    page = owner.browser.get("/team/").text
    assert (page.count("<td>Not shown</td>"), "Public" in page) == (2, False)


@pytest.mark.parametrize(
    ("typed", "link"),
    [
        ("arXiv:2603.27757", "https://arxiv.org/abs/2603.27757"),
        ("arxiv: 2603.27757v2 [cs.CV]", "https://arxiv.org/abs/2603.27757v2"),
        ("2603.27757", "https://arxiv.org/abs/2603.27757"),
        ("doi:10.1000/a.1", "https://doi.org/10.1000/a.1"),
        ("example.org/lab/code", "https://example.org/lab/code"),
        (" http://example.org ", "http://example.org"),
    ],
)
def test_links_are_taken_as_people_write_them(owner, typed, link):
    entry = owner.send(paper_url=typed)
    owner.open_form(f"/entries/{entry.key}/edit/")(code_url=typed)
    assert (owner.entry(entry)["paper_url"], owner.entry(entry)["code_url"]) == (link, link)


def test_a_line_break_counts_as_one_character(owner):
    entry, text = owner.send(), "\n".join(["x" * 19] * 100) + "."
    owner.open_form(f"/entries/{entry.key}/edit/")(description=text.replace("\n", "\r\n"))
    assert (len(text), owner.entry(entry)["description"]) == (2000, text)


def test_a_call_that_is_refused_on_an_unlisted_benchmark_changes_nothing(owner):
    entry, upload = owner.score(), owner.upload(npy(make_logits(TRUTH, seed=1)))
    Benchmark.objects.update(listed=False)
    before = list(Submission.objects.values())
    answers = [
        owner.call("patch", f"entries/{entry.key}", name="Other"),
        owner.call("post", f"entries/{entry.key}/nomination"),
        owner.call("delete", f"entries/{entry.key}"),
        owner.call("post", "submissions", upload=upload, name="New"),
    ]
    assert [answer.status_code for answer in answers] == [404] * 4
    assert list(Submission.objects.values()) == before
