import re
import smtplib

import pytest
from django.apps import apps
from django.core import serializers
from django.core.mail import EmailMessage
from django.test import Client

from leaderboard.models import Invitation, Membership, Submission, Team, Token, User
from leaderboard.services import accounts, blobs, mail, teams
from tests.leaderboard.site import Person, board

PASSWORD = "correct horse battery"


def sign_up(client, name="newcomer", **extra):
    form = {
        "username": name,
        "email": f"{name}@example.org",
        "password1": PASSWORD,
        "password2": PASSWORD,
    }
    return client.post("/accounts/signup/", form, **extra)


def link_in(message):
    return re.search(r"http://testserver(\S+)", message.body)[1]


def test_an_invitation_counts_only_once_it_is_accepted(owner, outsider):
    owner.press("/team/", "invite", name="OUTSIDER")
    invitation = Invitation.objects.get().pk
    assert "one team at a time" in outsider.press("/team/", "accept", id=invitation)
    assert "taken back" in Person("stranger").press("/team/", "accept", id=invitation)
    outsider.press("/team/", "leave")
    outsider.press("/team/", "accept", id=invitation)
    assert outsider.user.membership.team.name == "Hidden Lab"
    assert not Team.objects.filter(name="Rivals").exists()


def test_only_the_owner_manages_the_team(owner, mate, outsider):
    owners, mates = (person.user.membership.pk for person in (owner, mate))
    for action in ("invite", "remove", "hand_over"):
        assert "Only the team" in mate.press("/team/", action, id=owners, name="outsider")
    assert "not another member" in outsider.press("/team/", "remove", id=mates)
    assert "Hand the team over" in owner.press("/team/", "leave")

    owner.press("/team/", "hand_over", id=mates)
    mate.press("/team/", "remove", id=owners)
    assert list(
        Membership.objects.filter(team__name="Hidden Lab").values_list("user", "is_owner")
    ) == [(mate.id, True)]


def test_the_last_member_can_come_back_to_the_teams_entries(bench, owner):
    submission = owner.score(visibility="private")
    assert "no member since you left" in owner.press("/team/", "leave")
    owner.press("/team/", "accept", id=Invitation.objects.get().pk)
    assert owner.user.membership.is_owner
    assert owner.entry(submission)["status"] == "ranked"


def test_team_names_are_unique_whatever_their_case(owner):
    assert "That name is taken" in Person("copycat").press("/team/", "create", name="hidden  LAB")


def test_invitations_are_mailed_and_limited(owner, outsider, with_mail, mailoutbox, settings):
    settings.INVITATIONS_PER_HOUR = 2
    pages = [owner.press("/team/", "invite", name="outsider") for _ in range(5)]
    mail.send_outbox()
    assert any("Too many requests" in page for page in pages)
    assert [message.to for message in mailoutbox] == [["outsider@example.org"]]


def test_a_token_is_shown_once_stored_hashed_and_revocable(owner):
    secret = re.search(r"etide_[\w-]{43}", owner.press("/account/", "create", name="cluster"))[0]
    api = Client(headers={"Authorization": f"Bearer {secret}"})
    assert api.get("/api/v1/me").json() == {"username": "owner", "team": "Hidden Lab"}
    assert secret not in owner.browser.get("/account/").text + str(list(Token.objects.values()))
    owner.press("/account/", "revoke", id=Token.objects.get(name="cluster").pk)
    assert api.get("/api/v1/me").status_code == 401


@pytest.mark.django_db
def test_with_mail_an_address_is_verified_and_a_password_can_be_reset(settings, mailoutbox):
    settings.MAIL_CONFIGURED, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"
    sign_up(browser := Client())
    assert browser.get("/team/").status_code == 302
    browser.post(link_in(mailoutbox[0]))
    assert browser.get("/team/").status_code == 200

    (browser := Client()).post("/accounts/password/reset/", {"email": "newcomer@example.org"})
    form = browser.get(link_in(mailoutbox[1])).url
    accounts.create_token(User.objects.get(), "stolen")
    new = {"password1": "another long one", "password2": "another long one"}
    assert "tokens are revoked" in browser.post(form, new, follow=True).text
    assert User.objects.get().check_password("another long one") and not Token.objects.exists()


@pytest.mark.django_db
def test_without_mail_password_reset_says_whom_to_ask():
    assert "sends no mail" in Client().get("/accounts/password/reset/").text


def test_deleting_an_account_removes_its_data_and_keeps_the_board(bench, owner, outsider, tmp_path):
    owner.score("Stays", noise=1, filename="owner.npy", paper_url="https://owner.example")
    private = owner.score("Owner's draft", visibility="private")
    outsider.score("Runner-up", noise=3)
    before = [(entry["rank"], entry["name"], entry["metrics"]) for entry in board()["entries"]]

    assert "reauthenticate" in owner.browser.post("/account/delete/").url
    owner.browser.post("/accounts/reauthenticate/", {"password": "secret"})
    owner.browser.post("/account/delete/")
    blobs.delete_expired()

    assert [(e["rank"], e["name"], e["metrics"]) for e in board()["entries"]] == before
    rows = [row for model in apps.get_models() for row in model.objects.all()]
    everything = serializers.serialize("json", rows).lower().replace("is_owner", "")
    assert "owner" not in everything and "hidden lab" not in everything
    assert not (tmp_path / "files" / private.predictions_id.hex).exists()


def test_deleting_the_owner_leaves_the_team_to_a_mate(bench, owner, mate, admin):
    submission = owner.score(visibility="private")
    admin.browser.post(f"/admin/leaderboard/user/{owner.id}/delete/", {"post": "yes"})
    assert mate.user.membership.is_owner
    assert mate.entry(submission)["status"] == "ranked"


@pytest.mark.parametrize("address", ["/accounts/login/", "/admin/login/"])
def test_guessing_a_password_is_limited(admin, address):
    browser = Client()
    form = browser.get(address, follow=True).request["PATH_INFO"]
    browser.post(form, {"login": "admin", "password": "secret"})
    assert browser.get("/admin/").status_code == 200
    browser.logout()
    for _ in range(6):
        browser.post(form, {"login": "admin", "password": "wrong"})
    browser.post(form, {"login": "admin", "password": "secret"})
    assert browser.get("/admin/").status_code == 302


@pytest.mark.django_db
def test_sign_ups_are_limited_by_the_address_that_the_proxy_saw(settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1

    def status(number, real):
        return sign_up(
            Client(), f"user{number}", HTTP_X_FORWARDED_FOR=f"192.0.2.{number}, {real}"
        ).status_code

    assert [status(number, "198.51.100.1") for number in range(21)] == [302] * 20 + [429]
    assert status(99, "198.51.100.2") == 302


def test_exports_are_limited(bench, settings):
    settings.EXPORTS_PER_MINUTE = 2
    statuses = [Client().get("/boards/bench/export.csv").status_code for _ in range(6)]
    assert statuses[:2] == [200, 200] and 429 in statuses


def test_the_api_is_limited_for_each_caller(owner, outsider, settings):
    settings.API_REQUESTS_PER_MINUTE = 2
    for caller in (owner.api, Client(), outsider.api):
        statuses = [caller.get("/api/v1/benchmarks").status_code for _ in range(6)]
        assert statuses[:2] == [200, 200] and 429 in statuses


def test_fewer_forwarded_addresses_than_proxies_are_refused_with_the_cause(db, settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 2
    response = Client().get("/api/v1/benchmarks", headers={"X-Forwarded-For": "192.0.2.1"})
    assert (response.status_code, "ETIDE_PROXIES" in response.text) == (400, True)


def test_changing_a_password_revokes_tokens_but_signing_in_does_not(owner, mate, admin, settings):
    settings.PASSWORD_HASHERS = [
        "django.contrib.auth.hashers.ScryptPasswordHasher",
        *settings.PASSWORD_HASHERS,
    ]
    assert owner.browser.login(username="owner", password="secret")  # upgrades the hash
    assert owner.api.get("/api/v1/me").status_code == 200

    new = {"password1": PASSWORD, "password2": PASSWORD}
    pages = [
        owner.open_form("/accounts/password/change/")(oldpassword="secret", **new),
        admin.open_form(f"/admin/leaderboard/user/{mate.id}/password/")(**new),
    ]
    assert admin.api.get("/api/v1/me").status_code == 200
    own = {"old_password": "secret", "new_password1": PASSWORD, "new_password2": PASSWORD}
    pages.append(admin.open_form("/admin/password_change/")(**own))
    assert all("tokens are revoked" in page for page in pages)
    assert {person.api.get("/api/v1/me").status_code for person in (owner, mate, admin)} == {401}


def test_a_mail_server_that_is_down_is_named_and_signing_in_tries_again(db, settings, mailoutbox):
    settings.MAIL_CONFIGURED, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"

    def down(_):
        raise smtplib.SMTPServerDisconnected

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EmailMessage, "send", down)
        page = sign_up(browser := Client()).text
    assert "Your account is kept" in page
    browser.post("/accounts/login/", {"login": "newcomer", "password": PASSWORD})
    browser.post(link_in(mailoutbox[0]))
    assert browser.get("/team/").status_code == 200


@pytest.mark.django_db
def test_a_site_without_mail_never_says_that_it_sent_one():
    sign_up(browser := Client())
    form = {"email": "newcomer@example.org", "action_send": ""}
    page = browser.post("/accounts/email/", form, follow=True).text
    assert "This site sends no mail" in page and "email sent" not in page


def test_deleting_an_account_leaves_what_others_sent(bench, owner, mate):
    theirs = owner.score("Theirs", visibility="private")
    own = mate.score("Own", noise=3, visibility="private")
    teams.leave(mate.user)
    teams.leave(owner.user)
    accounts.delete_account(mate.user)
    teams.accept(owner.user, Invitation.objects.get().pk)
    assert [(e["name"], e["team"], e["status"]) for e in map(owner.entry, (theirs, own))] == [
        ("Theirs", "Hidden Lab", "ranked"),
        ("Own", "Hidden Lab", "ranked"),
    ]


def test_the_last_members_deletion_takes_only_their_own_entries(bench, owner, mate):
    mate.score("Theirs", visibility="private")
    owner.score("Own", noise=3, visibility="private")
    teams.leave(mate.user)
    accounts.delete_account(owner.user)
    assert list(
        Submission.objects.order_by("pk").values_list("name", "withdrawn", "team__name")
    ) == [
        ("Theirs", False, "Hidden Lab"),
        ("Deleted entry", True, "Hidden Lab"),
    ]


def come_back_after_deleting(person):
    accounts.delete_account(person.user)
    again = Person("OWNER")
    teams.create(again.user, "Clean slate")
    return again


def test_quota_follows_the_address_to_a_new_account(bench, owner):
    owner.score()
    assert come_back_after_deleting(owner).remaining() == 99


def test_a_suspension_follows_the_person_until_it_is_lifted(bench, owner, mate, outsider, admin):
    def suspend(action):
        admin.press("/admin/leaderboard/team/", action, _selected_action=team.pk)

    team = owner.user.membership.team
    teams.invite(owner.user, "outsider")
    suspend("suspend")
    teams.leave(outsider.user)
    assert "nobody new" in outsider.press("/team/", "accept", id=Invitation.objects.get().pk)
    teams.leave(mate.user)
    teams.create(mate.user, "Fresh start")
    people = mate, come_back_after_deleting(owner)
    assert all("You are suspended" in person.begin(1000).text for person in people)
    suspend("reinstate")
    suspend("suspend")
    assert [person.begin(1000).status_code for person in people] == [201, 201]


def test_giving_up_a_team_for_good_needs_a_confirmation(bench, owner):
    owner.score()
    assert "nobody can edit or withdraw them" in owner.press("/team/", "leave")
    invitation = Invitation.objects.get().pk
    assert "Confirm that" in owner.press("/team/", "decline", id=invitation)
    assert "is declined" in owner.press("/team/", "decline", id=invitation, confirmed="on")


def test_deleting_a_teams_only_account_clears_its_notes_on_training_data(bench, owner):
    owner.score(extra_data="Recorded by Owner Name", description="By Owner Name")
    accounts.delete_account(owner.user)
    assert board()["count"] == 1 and "Owner Name" not in str(board())
