"""The browser's Back button, with its back/forward cache on and off."""

from itertools import count

import httpx
import pytest
from playwright.sync_api import expect

from leaderboard import client
from tests.browser.conftest import launched
from tests.browser.steps import PASSWORD, sign_in, sign_in_as_admin, sign_up
from tests.support import make_logits, make_truth

NUMBERS = count()


@pytest.fixture(scope="module", params=["cache on", "cache off"])
def cached(request):
    return request.param == "cache on"


@pytest.fixture(scope="module")
def chromium(cached):
    with launched(ignore_default_args=["--disable-back-forward-cache"] * cached) as browser:
        yield browser


@pytest.fixture(scope="module")
def student(demo, cached):
    """A name, and the id of a private entry."""
    name = f"student{next(NUMBERS)}"
    login = {"site": demo.url, "token": demo.seed("member", name=name, password=PASSWORD)}
    logits = make_logits(make_truth(43))
    return name, client.submit(logits, benchmark="demo-traffic", name="Unpublished", **login)["id"]


def back(page, to):
    """Playwright's own `go_back` waits for a load, which a cached page does not have."""
    page.wait_for_load_state()
    with page.expect_event("framenavigated"):
        page.evaluate("setTimeout(() => history.back())")
    expect(page.locator(to)).to_be_visible()


def test_the_cache_is_on_or_off_as_meant(demo, open_page, cached):
    page = open_page(demo)
    page.goto("/static/icon.svg")
    page.evaluate("window.kept = true")
    page.goto("/protocol/")
    with page.expect_event("framenavigated"):
        page.evaluate("setTimeout(() => history.back())")
    assert page.evaluate("window.kept === true") == cached


def test_an_entry_that_was_made_public_can_be_made_private_again(demo, student, open_page):
    (name, key), page = student, open_page(demo)
    sign_in(page, name)
    page.goto(f"/entries/{key}/edit/")
    for choice, status in (("Public: on", 200), ("Private: only", 404)):
        page.get_by_label(choice).check()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved.")).to_be_visible()
        assert httpx.get(f"{demo.url}/entries/{key}/").status_code == status
        back(page, "#id_name")
        expect(page.get_by_label(choice)).to_be_checked()


def test_renaming_a_team_keeps_its_suspension(demo, open_page):
    name, page = f"member{next(NUMBERS)}", open_page(demo)
    demo.seed("member", name=name)
    sign_in_as_admin(page, demo)
    page.goto("/admin/leaderboard/team/")
    page.get_by_role("link", name=f"Team {name}").click()
    page.locator(".breadcrumbs").get_by_text("Teams").click()
    row = page.get_by_role("row").filter(has_text=name)
    row.get_by_role("checkbox").check()
    page.select_option("[name=action]", "suspend")
    page.get_by_role("button", name="Go").click()
    expect(page.get_by_text("Done.")).to_be_visible()
    back(page, "#changelist")
    back(page, "#id_name")
    page.fill("#id_name", f"Renamed {name}")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(row).to_contain_text("Renamed")
    expect(row.locator(".field-suspended img")).to_have_attribute("alt", "True")


def test_nothing_private_shows_after_signing_out(demo, student, open_page):
    page = open_page(demo)
    sign_in(page, student[0])
    expect(page.get_by_text("Unpublished")).to_be_visible()
    page.get_by_role("link", name="Account").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("You have signed out")).to_be_visible()
    for _ in range(2):
        back(page, "[name=login]")
    assert page.url.endswith("next=/team/") and "Unpublished" not in page.content()


def test_the_slice_menu_and_the_search_box_agree_with_the_table(demo, open_page):
    page = open_page(demo)
    page.goto("/boards/demo-traffic/")
    page.select_option("[name=slice]", index=1)
    expect(page.get_by_text("ordered by aIoU,")).to_be_visible()
    back(page, "table.board:not(:has-text('aIoU,'))")
    expect(page.locator("select[name=slice]")).to_have_value("")

    page.get_by_role("searchbox").fill("persistence")
    page.keyboard.press("Enter")
    expect(page.get_by_text("entries that match")).to_be_visible()
    back(page, "table.board:has-text('Always empty')")
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_double_clicks_do_what_one_click_does(demo, open_page):
    page, name = open_page(demo), f"hasty{next(NUMBERS)}"

    def click_twice(label):
        # Far enough apart for the first request to be on its way.
        script = "button => { button.click(); setTimeout(() => button.click(), 15); }"
        page.get_by_role("button", name=label).evaluate(script)

    sign_up(page, name, press=click_twice)
    page.get_by_label("Team name").fill(name)
    click_twice("Create team")
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.locator(".notice.error")).to_have_count(0)
    page.goto("/account/")
    page.get_by_label("Where you will use it").fill("cluster")
    click_twice("Create token")
    with client.connect(demo.url, page.inner_text("#secret")) as server:
        assert server.fetch("me")["team"] == name
