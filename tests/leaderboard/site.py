"""Using the site as its users do, with workers run in the test's own process."""

import base64
import hashlib
from html.parser import HTMLParser

from django.test import Client
from django.utils import timezone

from leaderboard.models import Benchmark, Job, Submission, User
from leaderboard.services import accounts, benchmarks
from leaderboard.tasks import runner_for
from leaderboard.worker.runner import Runner
from scoring.arrays.local import SlicedArray
from tests.support import make_logits, make_manifest, make_truth, npy

ROLES = ["public", "public", "public", "private", "private", "showcase"]
TRUTH, INPUTS = make_truth(len(ROLES)), make_truth(len(ROLES), seed=9)
TUS = {"Tus-Resumable": "1.0.0"}


def material(truth=TRUTH, inputs=None, roles=ROLES, **more):
    return benchmarks.Material(
        SlicedArray("", truth),
        None if inputs is None else SlicedArray("", inputs),
        make_manifest(roles, groups=3) if roles else None,
        **more,
    )


def make_benchmark(slug="bench", content=None, **fields):
    benchmark = Benchmark(slug=slug, **{"name": "Bench", "quota": 100} | fields)
    benchmarks.create(None, benchmark, benchmarks.store(content or material()), "alex")
    return benchmark


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def work(*kinds):
    for kind in kinds or ("rank",):
        # A worker for models keeps children ready, which every test would otherwise start anew.
        runner = runner_for(kind) if kind == "models" else Runner(kind)
        while runner.run_next():
            pass


def time_passes():
    Job.objects.update(not_before=timezone.now())


def download(address):
    return Client().get(address).getvalue().decode("utf-8-sig")


def board(query="", slug="bench"):
    return Client().get(f"/api/v1/benchmarks/{slug}/leaderboard{query}").json()


def names(query=""):
    return [(entry["rank"], entry["name"]) for entry in board(query)["entries"]]


class _Form(HTMLParser):
    """What a browser would send from a page's inputs."""

    def __init__(self, page):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        unticked = found.get("type") in ("checkbox", "radio") and "checked" not in found
        if tag == "input" and "name" in found and not unticked and found.get("type") != "submit":
            default = "on" if found.get("type") == "checkbox" else ""
            self.values.setdefault(found["name"], []).append(found.get("value", default))
        if tag == "select":
            self._menu = found["name"]
        if tag == "option" and "selected" in found:
            self.values.setdefault(self._menu, []).append(found["value"])
        self._open = found["name"] if tag == "textarea" else None

    def handle_data(self, text):
        if self._open:
            self.values[self._open], self._open = [text.removeprefix("\n")], None


def open_form(browser, url):
    """Return a function that submits the form at `url`, as it is now, with some changes."""
    return parse_form(browser, browser.get(url).text, url)


def parse_form(browser, page, url):
    values = _Form(page).values

    def submit_form(**changes):
        data = {name: value for name, value in (values | changes).items() if value is not None}
        return browser.post(url, data, follow=True).text

    return submit_form


class Person:
    def __init__(self, name, **fields):
        self.id = User.objects.create_user(name, f"{name}@example.org", "secret", **fields).pk
        self.token = accounts.create_token(self.user, "tests")
        self.api = Client(
            enforce_csrf_checks=True, headers={"Authorization": f"Bearer {self.token}"}
        )
        self.browser = Client()
        self.browser.force_login(self.user)

    @property
    def user(self):
        return User.objects.get(pk=self.id)

    def press(self, address, action, **fields):
        return self.browser.post(address, {"action": action, **fields}, follow=True).text

    def open_form(self, address):
        return open_form(self.browser, address)

    def form_in(self, page, address):
        return parse_form(self.browser, page, address)

    def call(self, method, path, **json):
        return getattr(self.api, method)(f"/api/v1/{path}", json, content_type="application/json")

    def begin(self, length, slug="bench", **metadata):
        pairs = ",".join(f"{k} {b64(v)}" for k, v in (metadata | {"benchmark": slug}).items())
        headers = TUS | {"Upload-Length": str(length), "Upload-Metadata": pairs}
        return self.api.post("/api/v1/uploads", headers=headers)

    def patch(self, address, offset, data, checksum_of=None):
        digest = hashlib.sha256(data if checksum_of is None else checksum_of).digest()
        headers = TUS | {"Upload-Offset": str(offset), "Upload-Checksum": f"sha256 {b64(digest)}"}
        return self.api.patch(address, data, "application/offset+octet-stream", headers=headers)

    def upload(self, content, **metadata):
        address = self.begin(len(content), **metadata)["Location"]
        for offset in range(0, len(content), 3_000_001):
            response = self.patch(address, offset, content[offset : offset + 3_000_001])
            assert response.status_code == 204, response.text
        return address.rpartition("/")[2]

    def send(self, name="Method", array=None, *, noise=2.0, slug="bench", filename="", **details):
        """Submit, publicly unless told otherwise, and leave it queued."""
        array = make_logits(TRUTH, noise=noise) if array is None else array
        content = array if isinstance(array, bytes) else npy(array)
        upload = self.upload(content, slug=slug, filename=filename)
        details = {"upload": upload, "name": name, "visibility": "public"} | details
        response = self.call("post", "submissions", **details)
        assert response.status_code == 201, response.text
        return Submission.objects.get(key=response.json()["id"])

    def score(self, *args, **options):
        submission = self.send(*args, **options)
        work("models" if submission.is_model else "rank")
        return Submission.objects.get(pk=submission.pk)

    def entry(self, submission):
        return self.api.get(f"/api/v1/entries/{submission.key}").json()

    def remaining(self):
        return self.api.get("/api/v1/benchmarks/bench/quota").json()["remaining"]
