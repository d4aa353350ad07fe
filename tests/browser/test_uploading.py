import os

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import scoring
from benchmarks.stack import Stack, wait_for
from tests.browser.steps import send, sign_in, sign_up_with_team
from tests.support import make_logits, make_truth

TRUTH = make_truth(6)
LOGITS = make_logits(TRUTH)


@pytest.fixture(scope="module")
def site():
    with Stack() as stack:
        np.save(stack.folder / "truth.npy", TRUTH)
        stack.seed("benchmark", slug="small", truth="truth.npy")
        stack.serve()
        yield stack


@pytest.fixture
def page(site, open_page, request):
    page = open_page(site, tolerate="Failed to load resource")
    sign_up_with_team(page, request.node.name[5:30].strip("_"))
    page.goto("/boards/small/submit/")
    return page


def expect_score_of(page, logits):
    expected = scoring.score(logits, TRUTH, lpips=None)["metrics"]["aiou"]
    expect(page.locator("[data-metric=aiou]")).to_have_text(f"{expected:.4f}")


def test_an_upload_survives_a_dropped_connection_and_a_reload(page, tmp_path):
    np.save(file := tmp_path / "p.npy", LOGITS)
    offsets, reloaded = [], []

    def network(route):
        if route.request.method != "PATCH":
            return route.continue_()
        offsets.append(int(route.request.headers["upload-offset"]))
        assert route.request.headers["upload-checksum"].startswith("sha256 ")
        broken = len(offsets) == 2 or (len(offsets) > 3 and not reloaded)
        return route.abort() if broken else route.continue_()

    page.route("**/api/v1/uploads/*", network)
    send(page, file, "Persistent")
    wait_for(lambda: page.wait_for_timeout(50) or len(offsets) >= 4)
    page.reload()
    reloaded.append(len(offsets))
    expect(page.get_by_text("Choose it again to continue")).to_be_visible()
    expect(page.get_by_label("Method name")).to_have_value("Persistent")
    send(page, file)

    expect_score_of(page, LOGITS)
    assert offsets[1] == offsets[2] < offsets[3] == offsets[reloaded[0]]


def test_a_wrong_file_is_refused_as_soon_as_it_is_chosen(page, tmp_path):
    methods = []
    page.on("request", lambda request: methods.append(request.method))
    np.savez(wrong := tmp_path / "p.npz", a=LOGITS[:5], ids=np.arange(5))
    page.set_input_files("#file", wrong)
    expect(page.get_by_role("alert")).to_contain_text("expected 6, found 5")

    torch.save(torch.from_numpy(LOGITS), pickled := tmp_path / "it's mine.pt")
    send(page, pickled, "Net")
    command = "etide submit 'it'\\''s mine.pt' --benchmark small --name 'Net'"
    expect(page.get_by_role("alert")).to_contain_text(command)
    assert "PATCH" not in methods


def test_a_dropped_file_is_taken(page):
    files = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['<html>'], 'p')); return d }"
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": files})
    expect(page.get_by_role("alert")).to_contain_text("is an HTML page")


def test_the_worker_refuses_with_a_cause_and_one_click_puts_it_right(page, tmp_path):
    np.save(file := tmp_path / "p.npy", 1 / (1 + np.exp(-LOGITS)))
    send(page, file)
    expect(page.locator("#status")).to_contain_text("look like probabilities")
    page.get_by_role("button", name="Score the same file as probabilities").click()
    expect(page.locator("#status")).to_contain_text("Rank ")


@pytest.mark.parametrize("changed", [False, True])
def test_cancelled_uploads_keep_only_matching_bytes(site, open_page, tmp_path, changed):
    sign_up_with_team(page := open_page(site, tolerate="Failed to load"), f"changer{changed}")
    page.goto("/boards/small/submit/")
    np.save(file := tmp_path / "p.npy", LOGITS)
    offsets, cut = [], [True]

    def network(route):
        if route.request.method == "PATCH":
            offsets.append(int(route.request.headers["upload-offset"]))
        route.abort() if cut and len(offsets) > 2 else route.continue_()

    page.route("**/api/v1/uploads/*", network)
    send(page, file, "Kept")
    wait_for(lambda: page.wait_for_timeout(50) or len(offsets) > 2)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Upload and score")).to_be_enabled()
    expect(page.get_by_label("Method name")).to_have_value("Kept")

    # Either the same size, time and ends with another middle, or the same bytes at a new time.
    logits, before, arrived = LOGITS.copy(), file.stat().st_mtime_ns, offsets[2]
    if changed:
        logits[1, :4] *= -1
    np.save(file, logits)
    os.utime(file, ns=(before, before if changed else before + 10**10))
    cut.clear(), offsets.clear()
    send(page, file, "Kept")
    expect_score_of(page, logits)
    assert offsets[0] == (0 if changed else arrived)


def test_errors_show_before_the_upload_and_details_outlive_a_refusal(page, tmp_path):
    methods, lost = [], []
    page.on("request", lambda request: methods.append(request.method))
    np.save(file := tmp_path / "p.npy", np.where(LOGITS > 9, np.nan, LOGITS))
    page.get_by_text("Description, links").click()
    page.get_by_label("Description").fill(text := "\n".join(["x" * 19] * 100) + ".")
    page.get_by_label("Paper link").fill("arXiv:2603.27757")
    page.get_by_label("Code link").fill("ask me")
    page.get_by_text("Description, links").click()
    send(page, file)
    expect(page.get_by_text("Give a web address")).to_be_in_viewport()
    assert "PATCH" not in methods

    def lose_the_first_answer(route):
        lost.append(route.fetch())
        route.abort() if len(lost) == 1 else route.fulfill(response=lost[-1])

    page.route("**/api/v1/submissions", lose_the_first_answer)
    page.get_by_label("Code link").fill("")
    page.get_by_role("button", name="Upload and score").click()
    page.get_by_role("link", name="Send another file").click()
    assert lost[0].json()["id"] == lost[1].json()["id"]
    expect(page.get_by_label("Paper link")).to_have_value("https://arxiv.org/abs/2603.27757")
    expect(page.get_by_label("Description")).to_have_value(text)


def test_signing_out_drops_the_draft(page):
    name = page.locator("body").get_attribute("data-user")
    page.get_by_label("Method name").fill("Secret idea")
    page.goto("/account/")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/")
    assert "Secret" not in page.evaluate("JSON.stringify(sessionStorage)")

    sign_in(page, name)
    page.goto("/boards/small/submit/")
    page.get_by_label("Method name").fill("Secret idea")
    page.context.clear_cookies()
    sign_up_with_team(page, "next_at_this_desk")
    page.goto("/boards/small/submit/")
    expect(page.get_by_label("Method name")).to_have_value("")
    assert "Secret" not in page.evaluate("JSON.stringify(sessionStorage)")
