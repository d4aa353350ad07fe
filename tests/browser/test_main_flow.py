"""From sign-up to a ranked entry and its re-score, in Chromium against real workers."""

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks.stack import Stack
from tests.browser.steps import curves, send, sign_in_as_admin, sign_up_with_team
from tests.support import golden


def create_benchmark(admin, truth):
    admin.goto("/admin/leaderboard/benchmark/add/")
    admin.get_by_label("Name").fill("Recordings")
    admin.get_by_label("Slug").fill("recordings")
    admin.get_by_label("Listed").check()
    admin.get_by_label("Truth").set_input_files(truth)
    admin.get_by_role("button", name="Create benchmark").click()
    expect(admin.get_by_text("ready for entries")).to_be_visible()


def submit_and_rescore(stack, admin, page, slug, predictions, *, panels):
    """Returns the aIoU that the board shows, and its curve."""
    sign_up_with_team(page, "student")
    page.goto(f"/boards/{slug}/submit/")
    # Held, so that the page must show each stage, and get to the next by itself.
    worker, later = stack.suspend("rank"), stack.suspend("lpips")
    send(page, predictions)
    expect(page.locator("#status")).to_have_attribute("data-status", "queued")
    page.evaluate("window.notReloaded = true")
    worker.resume()
    expect(page.locator("#status")).to_contain_text("Rank ")
    expect(page.locator("[data-player] canvas")).to_have_count(panels)
    later.resume()
    expect(page.locator("[data-metric=lpips]")).to_contain_text("0.")
    assert page.evaluate("window.notReloaded")
    entry, aiou = page.url, page.locator("[data-metric=aiou]").inner_text()
    assert len(curves(page)["My method"]["y"]) == 10

    admin.goto("/admin/leaderboard/submission/?q=My+method")
    admin.locator(".action-select").check()
    admin.select_option("[name=action]", label="Re-score")
    admin.get_by_role("button", name="Go").click()
    admin.get_by_label("Reason").fill("Checking")
    admin.get_by_role("button", name="Re-score").click()
    expect(admin.get_by_text("1 of 1 ranked, 1 complete")).to_be_visible()

    page.goto(entry)
    expect(page.locator("#history tbody tr")).to_have_count(2)
    page.goto(f"/boards/{slug}/")
    row = page.get_by_role("row").filter(has_text="My method")
    expect(row).to_have_count(1)
    expect(row).to_contain_text(aiou)
    return aiou, curves(page)["My method"]["y"]


def test_with_real_recordings(open_page):
    predictions, truth, expected = golden("blur")
    with Stack() as stack:
        stack.serve()
        sign_in_as_admin(admin := open_page(stack), stack)
        create_benchmark(admin, truth)
        aiou, curve = submit_and_rescore(
            stack, admin, open_page(stack), "recordings", predictions, panels=0
        )
    assert aiou == "0.3117"
    assert curve == pytest.approx(expected["horizon"]["aiou"], abs=5e-5)


def test_with_the_demos_sample_file(demo, open_page, tmp_path):
    page = open_page(demo)
    page.goto("/boards/demo-traffic/data/")
    with page.expect_download() as download:
        page.get_by_role("link", name="sample_predictions.npz").click()
    download.value.save_as(sample := tmp_path / "sample.npz")
    sign_in_as_admin(admin := open_page(demo), demo)

    aiou, _ = submit_and_rescore(demo, admin, page, "demo-traffic", sample, panels=2)

    entries = httpx.get(f"{demo.url}/api/v1/benchmarks/demo-traffic/leaderboard").json()["entries"]
    assert [entry["metrics"]["aiou"] for entry in entries if not entry["baseline"]] == [float(aiou)]
    assert len(entries) == 6
