"""Walks every URL as visitor, outsider, team mate and admin, looking for planted secrets."""

import io
import re
import zipfile

import numpy as np
import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver
from PIL import Image

from leaderboard.models import AuditEntry, Benchmark, Evaluation, Membership, Notice, Token
from leaderboard.services import moderation, rescores
from scoring.clips.truth import pack
from scoring.engine.pictures import truth_sheet
from tests import onnx_models
from tests.leaderboard.site import INPUTS, TRUTH, TUS, download, make_benchmark, material, work
from tests.support import make_logits, npy, saved

ANYONE, SIGNED_IN, TEAM, ADMIN, NOBODY = (
    {"visitor", "outsider", "mate", "admin"},
    {"outsider", "mate", "admin"},
    {"mate"},
    {"admin"},
    set(),
)
# Who gets a page, by URL name, with the entry being the anonymous one.
READERS = {
    **dict.fromkeys(
        "starter_kit costs notice rules "
        "home protocol wheel board compare curves export data download showcase entry "
        "entry_pictures api:openapi-json api:openapi-view api:list_benchmarks api:get_benchmark "
        "api:get_leaderboard api:get_downloads api:get_entry account_reset_password "
        "account_reset_password_done account_reset_password_from_key account_inactive "
        "account_reset_password_from_key_done account_email_verification_sent "
        "account_confirm_email".split(),
        ANYONE,
    ),
    **dict.fromkeys(
        "paper_table submit team account account_email account_change_password account_logout "
        "account_reauthenticate api:get_me api:get_quota api:list_submissions".split(),
        SIGNED_IN,
    ),
    **dict.fromkeys(["account_login", "account_signup"], {"visitor"}),
    "entry_edit": TEAM,
    # Redirects, and addresses that take no GET.
    **dict.fromkeys(
        "account_request_reauthentication_code account_confirm_reauthentication_code "
        "icon account_delete account_set_password account_confirm_login_code api:api-root "
        "api:create_submission api:check_submission api:edit_entry api:withdraw_entry "
        "api:nominate_entry api:check_before_upload api:describe_protocol api:create_upload "
        "api:get_upload_offset api:append_to_upload api:discard_upload api:override_method "
        "api:match_upload".split(),
        NOBODY,
    ),
}
# Names that share an address with another.
READERS |= {
    "api:create_submission": SIGNED_IN,
    "api:edit_entry": ANYONE,
    "api:withdraw_entry": ANYONE,
}
ADMIN_MODELS = {
    "benchmark", "submission", "rescore", "team", "user", "worker", "auditentry", "group",
    "emailaddress", "notice",
}  # fmt: skip


def encode_rows(rows):
    """Yield `rows` of 0 and 1 in each encoding in which a response could contain them."""
    yield np.packbits(rows).tobytes()
    for dtype in ("u1", "f2", "f4", "f8", "i8"):
        yield rows.astype(dtype).tobytes()
    for separator in (",", ", "):
        yield separator.join(map(str, rows[0])).encode()


# The first rows of each clip but the last, which is a showcase clip.
SECRET_ROWS = [clip[0, 0, :2] for clips in (TRUTH, INPUTS) for clip in clips[:-1]]
SECRET_ENCODINGS = [encoded for rows in SECRET_ROWS for encoded in encode_rows(rows)]


def contains_secret_clips(body):
    if body.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            return any(contains_secret_clips(archive.read(name)) for name in archive.namelist())
    if body.startswith(b"\x89PNG"):
        return has_secret_pixels(np.asarray(Image.open(io.BytesIO(body)).convert("RGB")))
    return any(encoded in body for encoded in SECRET_ENCODINGS)


def has_secret_pixels(picture):
    """Whether the colour of a tile's first row determines the ON pixels of a secret row."""
    colours = picture.astype(int) @ [1 << 16, 1 << 8, 1]
    tile_rows = colours[::128].reshape(-1, 128)
    return any(
        not np.isin(tile_row[rows[0] == 1], tile_row[rows[0] == 0]).any()
        for tile_row in tile_rows
        for rows in SECRET_ROWS
    )


def test_the_search_finds_ground_truth_in_each_format():
    bodies = [pack(TRUTH).tobytes(), npy(TRUTH), npy(TRUTH * 1.0), truth_sheet(None, TRUTH[:1])]
    bodies += [saved(np.savez_compressed, TRUTH), str(TRUTH[1, 0].tolist()).encode()]
    assert all(map(contains_secret_clips, bodies))
    assert not contains_secret_clips(truth_sheet(INPUTS[-1:], TRUTH[-1:]))


def every_url(patterns=None, prefix="/", namespace=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern).strip("^$")
        if isinstance(pattern, URLResolver):
            inner = f"{pattern.namespace}:" if pattern.namespace else namespace
            yield from every_url(pattern.url_patterns, route, inner)
        else:
            yield f"{namespace}{pattern.name}", route


@pytest.fixture
def planted(owner, mate, outsider, admin):
    files = {
        "val_inputs.npz": io.BytesIO(saved(np.savez_compressed, inputs=0 * INPUTS[:1])),
        "test_inputs.npz": io.BytesIO(b"under seal"),
    }
    bench = make_benchmark(
        content=material(inputs=INPUTS, files=files),
        seed="73737373737",
        takes="both",
        rules="Be fair.",
    )
    links = {
        "paper_url": "https://hidden-lab.example/paper",
        "code_url": "https://hidden-lab.example",
    }
    # Much worse on the private clips, so that its final score is like no public figure.
    logits = make_logits(TRUTH, noise=1)
    logits[3:5] = make_logits(TRUTH[3:5], noise=5)
    anonymous = owner.score(
        "Veiled", logits, visibility="anonymous", filename="hidden-lab.npy", **links
    )
    private = owner.score("Unpublished idea", noise=2.5, visibility="private")
    withdrawn = owner.score("Retracted idea", noise=3)
    owner.call("delete", f"entries/{withdrawn.key}")
    model = owner.score("Modelled", onnx_models.model(), visibility="anonymous")
    upload = owner.begin(1000, filename="hidden-lab-draft.npy")["Location"].rpartition("/")[2]
    moderation.set_takes(bench, "sealed")
    moderation.publish_data(None, bench, "files")
    staged = rescores.start(admin.user, bench, "Staged reason", backbone="vgg")

    def aiou(submission, role):
        result = Evaluation.objects.get(submission=submission, current=True)
        return f"{result.headline[role]['metrics']['aiou']:.4f}"

    from_all = [
        "secret-recording", "73737373737", aiou(anonymous, "private"), owner.token,
        Token.objects.get(user=owner.id).digest, "NUMPY", "made_up", "under seal",
        bench.live.dataset.truth.folder,
    ]  # fmt: skip
    from_outsiders = [
        "Hidden Lab", "hidden-lab", "owner@example.org", "Unpublished idea", "Retracted idea",
        aiou(private, "public"), "Staged reason",
    ]  # fmt: skip
    rows = {
        "benchmark": bench, "submission": anonymous, "rescore": staged, "team": anonymous.team,
        "user": owner.user, "auditentry": AuditEntry.objects.first(),
        "notice": Notice.objects.create(kind="terms", text="Be kind."),
    }  # fmt: skip
    return anonymous, [private, withdrawn, model], upload, rows, from_all, from_outsiders


def test_every_url_is_known_and_keeps_its_secrets(planted, mate, outsider, admin):
    anonymous, others, upload, rows, from_all, from_outsiders = planted
    cast = {
        "visitor": Client(),
        "outsider": outsider.browser,
        "mate": mate.browser,
        "admin": admin.browser,
    }
    baseline = anonymous.benchmark.submissions.get(baseline="persistence")
    seen_by_team = b""

    for name, route in every_url():
        model = re.match(r"/admin/(?!password_change)\w+/(\w+)/", route)
        if name.startswith("admin:"):
            assert not model or model[1] in ADMIN_MODELS, f"Say who may see {route}"
        else:
            assert name in READERS, f"Say who may see {name} at {route}"
        row = rows.get(model and model[1])
        for entry in (anonymous, *others):
            for extension in ("csv", "json", "tex", "bib") if name == "export" else ("json",):
                values = {
                    "slug": "bench", "key": entry.key, "kind": "terms",
                    "name": "val_inputs.npz" if entry == anonymous else "test_inputs.npz",
                    "extension": extension, "upload_id": upload, "app_label": "leaderboard",
                }  # fmt: skip
                address = re.sub(
                    r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>",
                    lambda m, v=values, r=row: v.get(m[1] or m[2], str(r.pk if r else 999)),
                    route,
                )
                if (
                    entry != anonymous
                    and "<key>" not in route
                    and name not in ("compare", "curves", "download")
                ):
                    continue
                query = {"e": [entry.key, baseline.key]} if name in ("compare", "curves") else {}
                if name == "paper_table":
                    query = {"e": [anonymous.key, others[0].key], "format": "csv"}
                for who, browser in cast.items():
                    response = browser.get(address, query, headers=TUS)
                    body = response.getvalue()
                    assert response.status_code < 500, (who, address)
                    assert response["Cache-Control"] == "no-store", (who, address)
                    if name.startswith("admin:"):
                        assert response.status_code != 200 or who == "admin", (who, address)
                    elif entry == anonymous:
                        assert (response.status_code == 200) == (who in READERS[name]), (
                            who,
                            address,
                        )
                    secrets = from_all + (from_outsiders if who in ("visitor", "outsider") else [])
                    if name != "wheel":
                        for secret in secrets:
                            assert secret.encode() not in body, (who, address, secret)
                    assert not contains_secret_clips(body), (who, address)
                    seen_by_team += body if who == "mate" else b""

    # The search above can fail: those who may know do see these.
    for secret in from_outsiders[:2] + from_outsiders[3:6]:
        assert secret.encode() in seen_by_team


def test_views_of_the_board_keep_the_secrets_too(planted):
    for query in ("?show=best", "?reading=recipe", "?q=Veiled"):
        for page in ("", "export.csv", "export.json"):
            text = download(f"/boards/bench/{page}{query}")
            assert "Veiled" in text
            assert [secret for secret in planted[4] + planted[5] if secret in text] == []
    assert "Veiled" not in download("/boards/bench/export.csv?q=hidden")
    for page in ("", "export.csv", "curves.json", "compare/"):
        assert Client().get(f"/boards/bench/{page}?board=final&e=a&e=b").status_code == 404


def test_outsiders_cannot_change_an_entry(planted, outsider):
    anonymous = planted[0]
    address = f"entries/{anonymous.key}"
    answers = [
        outsider.call("patch", address, name="Mine"),
        outsider.call("delete", address),
        outsider.call("post", f"{address}/nomination"),
        outsider.call("post", "submissions", upload=planted[2], name="Mine"),
        outsider.browser.post(f"/{address}/", {"action": "withdraw"}),
        outsider.browser.post(f"/{address}/edit/", {"name": "Mine", "visibility": "public"}),
        outsider.api.delete(f"/api/v1/uploads/{planted[2]}", headers=TUS),
    ]
    assert [answer.status_code for answer in answers] == [404] * 7


def test_a_former_member_loses_sight_of_private_entries(planted, mate):
    address = planted[1][0].get_absolute_url()
    assert mate.browser.get(address).status_code == 200
    Membership.objects.filter(user=mate.id).delete()
    assert mate.browser.get(address).status_code == 404


def test_an_unlisted_benchmark_is_for_admins_only(planted, outsider, admin):
    work()
    Benchmark.objects.update(listed=False)
    for address in (
        "/boards/bench/",
        "/boards/bench/data/val_inputs.npz",
        planted[0].get_absolute_url(),
    ):
        assert outsider.browser.get(address).status_code == 404
        assert admin.browser.get(address).status_code == 200


def test_a_browser_session_needs_a_csrf_token_for_the_api(planted, mate):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(mate.user)
    assert browser.delete(f"/api/v1/entries/{planted[0].key}").status_code == 403
