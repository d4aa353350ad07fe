"""A whole challenge in Chromium, with real workers and mail, through the faults of a bad night."""

import re
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import numpy as np
import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect

import scoring
from benchmarks.stack import POSTGRES_FOLDERS, Stack, free_port, wait_for
from tests.browser.steps import create_team, send, sign_in, sign_in_as_admin, sign_up
from tests.support import make_logits, make_manifest, make_truth, program

TRUTH = make_truth(4)
BOARD = "/boards/cup/"
# The noise on the public and on the private clips, so the two boards differ.
METHODS = {"ada": (1, 4), "ben": (2, 1), "cy": (3, 2)}


class Mailbox:
    def __init__(self):
        self.port, self.mails = free_port(), []
        self.server = Controller(self, "127.0.0.1", self.port)

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def wait_for(self, name, subject):
        def find():
            return [
                m
                for m in self.mails
                if m["To"] == f"{name}@example.org" and subject in m["Subject"]
            ]

        return wait_for(find)[-1].get_content()


@pytest.fixture(params=["embedded", "services"])
def stack(request):
    mailbox = Mailbox()
    with Stack(EMAIL_URL=f"smtp://127.0.0.1:{mailbox.port}", ETIDE_HEARTBEAT_SECONDS="1") as stack:
        if request.param == "services":
            program("redis-server"), program("initdb", *POSTGRES_FOLDERS)
            stack.add_postgres()
            stack.add_redis()
        stack.mailbox = mailbox
        stack.serve()
        yield stack
        assert (stack.data_dir / "broker").exists() == (request.param == "embedded")
    mailbox.server.stop(no_assert=True)


def predictions(name):
    on_public, on_private = METHODS[name]
    return np.concatenate(
        [make_logits(TRUTH[:2], 1, on_public), make_logits(TRUTH[2:], 2, on_private)]
    )


def create_challenge(admin, folder):
    np.save(folder / "truth.npy", TRUTH)
    manifest = make_manifest(["public", "public", "private", "private"])
    (folder / "manifest.json").write_text(manifest.to_json())
    admin.goto("/admin/leaderboard/benchmark/add/")
    admin.get_by_label("Name").fill("Cup")
    admin.get_by_label("Slug").fill("cup")
    admin.get_by_label("Closes at").fill("2999-01-01T12:00")
    admin.get_by_label("Listed").check()
    admin.get_by_label("Truth").set_input_files(folder / "truth.npy")
    admin.get_by_label("Manifest").set_input_files(folder / "manifest.json")
    admin.get_by_role("button", name="Create benchmark").click()
    expect(admin.get_by_text("ready for entries")).to_be_visible()
    return admin.url


def set_closing(admin, address, when):
    admin.goto(address)
    admin.fill("[name=closes_at_0]", f"{when:%Y-%m-%d}")
    admin.fill("[name=closes_at_1]", f"{when:%H:%M:%S}")
    admin.get_by_role("button", name="Save and continue").click()
    expect(admin.get_by_text("changed successfully")).to_be_visible()


def act_on_entry(admin, name, action):
    admin.goto(f"/admin/leaderboard/submission/?q=Team+{name}")
    admin.locator(".action-select").check()
    admin.select_option("[name=action]", label=action)
    admin.get_by_role("button", name="Go").click()
    expect(admin.get_by_text("Done.")).to_be_visible()


def final_board(visitor):
    visitor.goto(BOARD)
    rows = visitor.locator(".board tbody tr").all_inner_texts()
    return [re.match(r"\s*(\d)≈?\s+(\w+).*?(\d\.\d{4})", row, re.DOTALL).groups() for row in rows]


def test_a_challenge_comes_to_the_right_final_board(stack, open_page, tmp_path):
    admin, visitor, *pages = (
        open_page(stack, tolerate="status of|Status Error|ERR_") for _ in range(5)
    )
    teams = dict(zip(METHODS, pages, strict=True))
    ada, ben, cy = pages
    sign_in_as_admin(admin, stack)
    rules = create_challenge(admin, tmp_path)

    # The mail server is down when the first person signs up.
    sign_up(ada, "ada")
    expect(ada.get_by_role("heading", name="No mail was sent")).to_be_visible()
    stack.mailbox.server.start()
    for name, page in teams.items():
        sign_in(page, name) if page is ada else sign_up(page, name)
        page.goto(
            re.search(r"http://\S+confirm-email\S+", stack.mailbox.wait_for(name, "Confirm"))[0]
        )
        page.get_by_role("button", name="Confirm").click()
        create_team(page, name)
        np.save(tmp_path / f"{name}.npy", predictions(name))
        page.goto(f"{BOARD}submit/")

    # A closing time with last year's date reveals nothing.
    send(ada, tmp_path / "ada.npy", "ada")
    expect(ada.locator("#status")).to_contain_text("Rank 1")
    set_closing(admin, rules, datetime.now(UTC) - timedelta(days=365))
    expect(admin.get_by_text("you can still correct the time")).to_be_visible()
    assert visitor.goto(f"{BOARD}?board=final").status == 404
    set_closing(admin, rules, datetime.now(UTC) + timedelta(days=1))
    act_on_entry(admin, "ada", "Hide from the board")

    # At the deadline the truth cannot be read, and a login ends in mid-upload.
    truth = stack.data_dir / "files" / stack.seed("truth_chunk", slug="cup")
    away = truth.rename(truth.with_name("away"))
    send(cy, tmp_path / "cy.npy", "cy")
    expect(cy.locator("#status")).to_contain_text("stored truth cannot be read")
    with ben.expect_response(lambda response: response.request.method == "PATCH"):
        ben.route(
            "**/uploads/*",
            lambda route: (
                route.continue_()
                if route.request.headers.get("upload-offset") == "0"
                else route.abort()
            ),
        )
        send(ben, tmp_path / "ben.npy", "ben")
    ben.context.clear_cookies(name="sessionid")
    ben.unroute("**/uploads/*")
    with ben.context.expect_page() as other_tab:
        ben.get_by_role("link", name="Sign in as ben").click()
    sign_in(other_tab.value, "ben")
    expect(ben.locator("#status")).to_have_attribute("data-status", "queued")
    cy.context.clear_cookies(name="sessionid")
    expect(cy.get_by_role("link", name="Sign in again")).to_be_visible()

    admin.wait_for_timeout(1000)  # the form takes whole seconds
    set_closing(admin, rules, datetime.now(UTC))
    admin.get_by_role("link", name="Reveal the final board").click()
    expect(admin.locator("#open tbody td:nth-child(3)")).to_have_text(
        ["Queued", "Queued", "Hidden"]
    )
    away.rename(truth)
    for name in ("ben", "cy"):
        assert "It has rank" in stack.mailbox.wait_for(name, "scored aIoU")
    admin.reload()
    expect(admin.locator("#open tbody td:nth-child(3)")).to_have_text(["Hidden"])
    admin.get_by_label("This cannot be undone").check()
    admin.get_by_role("button", name="Reveal the final board").click()
    expect(admin.get_by_text("The final board is public")).to_be_visible()
    act_on_entry(admin, "ada", "Show on the board again")

    def row(rank, name):
        found = scoring.score(predictions(name)[2:], TRUTH[2:], lpips=None)
        return str(rank), name, f"{found['metrics']['aiou']:.4f}"

    assert final_board(visitor) == [row(1, "ben"), row(2, "cy"), row(3, "ada")]
    ben.reload()
    ben.get_by_role("button", name="Withdraw").click()
    expect(ben.get_by_text("The entry is withdrawn")).to_be_visible()
    assert final_board(visitor) == [row(2, "cy"), row(3, "ada")]
