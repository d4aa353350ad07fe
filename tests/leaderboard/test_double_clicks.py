"""A double click sends a form twice with the same cookies, and shows only the second answer."""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test import Client

from leaderboard.models import Invitation, Rescore, SentForm, Team, Token, User
from leaderboard.services import teams
from tests.leaderboard.site import Person

pytestmark = pytest.mark.django_db(transaction=True)
PASSWORDS = dict.fromkeys(("password1", "password2"), "correct horse battery")


def form_on(browser, address, **fields):
    token = re.search(r'"csrfmiddlewaretoken" value="(\w+)"', browser.get(address).text)[1]
    return {"csrfmiddlewaretoken": token, **fields}


@pytest.fixture(params=["at once", "in turn"])
def double_click(request):
    def double_click(browser, address, **fields):
        form, clicks = form_on(browser, address, **fields), []
        for _ in range(2):
            clicks.append(Client(enforce_csrf_checks=True))
            clicks[-1].cookies = deepcopy(browser.cookies)

        def click(client):
            try:
                return client.post(address, form, follow=True).text
            finally:
                connection.close()

        with ThreadPoolExecutor(2 if request.param == "at once" else 1) as pool:
            return list(pool.map(click, clicks))

    return double_click


def test_sign_up(double_click):
    fields = {"username": "ada", "email": "ada@example.org", **PASSWORDS}
    pages = double_click(Client(), "/accounts/signup/", **fields)
    assert all('data-user="ada"' in page for page in pages) and User.objects.count() == 1


def test_create_team_and_accept(double_click):
    ada, ben = Person("ada"), Person("ben")
    pages = double_click(ada.browser, "/team/", action="create", name="Lab")
    teams.invite(ada.user, "ben")
    pages += double_click(ben.browser, "/team/", action="accept", id=Invitation.objects.get().pk)
    assert all("notice success" in page and "notice error" not in page for page in pages)
    assert Team.objects.get().memberships.count() == 2


def test_create_token(double_click, owner):
    pages = double_click(owner.browser, "/account/", action="create", name="cluster")
    (secret,) = {re.search(r"etide_[\w-]{43}", page)[0] for page in pages}
    assert Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/me").json()["team"]
    assert not SentForm.objects.exists()


@pytest.mark.parametrize("revoked_by", ["button", "password change"])
def test_sending_the_form_again_does_not_restore_a_revoked_token(owner, revoked_by):
    form = form_on(owner.browser, "/account/", action="create", name="cluster")

    def create_token():
        return re.search(r"etide_[\w-]{43}", owner.browser.post("/account/", form).text)[0]

    secret = create_token()
    if revoked_by == "button":
        owner.press("/account/", "revoke", id=Token.objects.get(name="cluster").pk)
    else:
        owner.browser.post("/accounts/password/change/", {"oldpassword": "secret", **PASSWORDS})
    assert create_token() != secret
    assert (
        Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/me").status_code == 401
    )


def test_an_admins_form(double_click, bench, admin):
    fields = {"reason": "Why", "dataset": bench.live.dataset_id, "backbone": "alex"}
    double_click(admin.browser, f"/admin/leaderboard/benchmark/{bench.pk}/rescore/", **fields)
    assert Rescore.objects.count() == 1


def test_a_form_that_is_sent_again_later_is_a_new_request(owner):
    token = form_on(owner.browser, "/account/", action="create", name="cluster")
    leave = form_on(owner.browser, "/team/", action="leave")
    owner.browser.post("/account/", token), owner.browser.post("/team/", leave)
    teams.create(owner.user, "Another")
    Token.objects.update(created_at=F("created_at") - timedelta(seconds=11))
    SentForm.objects.update(expires_at=F("expires_at") - timedelta(seconds=11))

    page = owner.browser.post("/account/", token, follow=True).text
    assert "shown only once" in page and not re.search(r"etide_[\w-]{43}", page)
    owner.browser.post("/team/", leave)
    assert not Team.objects.exists()
