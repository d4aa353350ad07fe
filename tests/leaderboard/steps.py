"""What teams, the admin and the workers can do: each step acts on the site and on the rules."""

import io
import re
from functools import cache
from itertools import count, product

import numpy as np
from django.test import Client
from django.utils import timezone

from leaderboard.services.finals import place_latecomers
from tests.leaderboard.publication_steps import PublicationSteps
from tests.leaderboard.rules import FOREIGN, OPENNESS, UNLISTED, Benchmark, Entry, Rescore, Team
from tests.leaderboard.site import Person, make_benchmark, material, work
from tests.leaderboard.step_registry import step
from tests.leaderboard.viewers import SIGNATURE, Viewer
from tests.support import make_truth, npy

ROLES = {"open": ["public"], "unlisted": ["public"], "challenge": ["public", "private"]}
QUOTAS = {"open": 2, "unlisted": 2, "challenge": 3}
VERSIONS = [1, 2, 3]
# So few that teams tie with each other, and repeat themselves.
FORECASTS = [0, 1, 2, 3, 4]
ADMIN = "/admin/leaderboard"
# A message or a form's error. Not the notices that stay on a page, such as that of a refused file.
ERROR = r'<(?:li|ul|p) class="(?:notice )?error(?![^>]*hidden).*'


@cache
def truth(slug, version):
    return make_truth(len(ROLES[slug]), seed=[[*ROLES].index(slug), version])


@cache
def forecast(slug, number):
    """Each clip mixes the truths in shares of its own, so that each board has another order."""
    truths = np.stack([truth(slug, version) for version in VERSIONS], axis=1)
    if number is None:
        return truths[:, 0] * np.float16(9)
    random = np.random.default_rng(number)
    shares = random.dirichlet(np.ones(len(VERSIONS)), len(truths))
    sources = [random.choice(len(VERSIONS), truths.shape[2:], p=each) for each in shares]
    return np.stack([np.choose(*pair) for pair in zip(sources, truths, strict=True)])


@cache
def scores(slug):
    found = {}
    for number, version, role in product(FORECASTS, VERSIONS, ROLES[slug]):
        clips = np.array(ROLES[slug]) == role
        ours, true = (a[clips].any(axis=2) for a in (forecast(slug, number), truth(slug, version)))
        found[number, version, role] = int((ours & true).sum()) / int((ours | true).sum())
    return found


def is_valid_token(secret):
    return (
        Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/me").status_code == 200
    )


def each(things, wanted=lambda thing: True):
    return lambda world: [(thing,) for thing in getattr(world, things) if wanted(thing)]


def by_any_team(things):
    return lambda world: product(getattr(world, things), world.teams)


def other_truths(world):
    return [(b, version) for b in world.benchmarks for version in VERSIONS if version != b.live]


class World(PublicationSteps):
    """The site and the rules, side by side. `pick` makes a step's further choices.

    `refusal` is the reason for which the rules refuse the step that is being taken, if they do.
    """

    def __init__(self, pick, directory):
        self.pick, self.refusal, self.numbers = pick, None, count(1)
        self.admin = Person("admin", is_staff=True, is_superuser=True)
        # The database's rows, only for the numbers in the admin's addresses.
        self.rows, self.people, self.entries = {}, {}, []
        self.teams = [self.make_team() for _ in range(3)]
        self.benchmarks = [self.make_benchmark(slug) for slug in ROLES]
        self.revoked_secrets = []
        self.start_catalog(directory)

    @property
    def viewers(self):
        return [
            Viewer("Anonymous", Client(), Client()),
            *(Viewer(t.name, p.browser, p.api, team=t) for t, p in self.people.items()),
            Viewer("Admin", self.admin.browser, self.admin.api, is_admin=True),
        ]

    @property
    def rescores(self):
        return [rescore for benchmark in self.benchmarks for rescore in benchmark.rescores]

    def new_name(self, word):
        return f"{word}{next(self.numbers)}"

    def make_team(self):
        team = Team(self.new_name("Team"))
        person = self.people[team] = Person(team.name.lower())
        person.press("/team/", "create", name=team.name)
        self.rows[team] = person.user.membership.team
        return team

    def make_benchmark(self, slug):
        roles, quota = ROLES[slug], QUOTAS[slug]
        benchmark = Benchmark(slug, True, quota, "private" in roles, scores(slug))
        content = material(truth(slug, 1), roles=roles)
        self.rows[benchmark] = make_benchmark(slug, content, name=slug.title(), quota=quota)
        benchmark.signatures[1] = Client().get(f"/api/v1/benchmarks/{slug}").json()["signature"]
        for version in VERSIONS[1:]:
            corrected = {"truth": io.BytesIO(npy(truth(slug, version)))}
            self.admin.browser.post(self.tool(benchmark, "truth"), corrected)
        return benchmark

    def tool(self, benchmark, name):
        return f"{ADMIN}/benchmark/{self.rows[benchmark].pk}/{name}/"

    def api_agrees(self, response):
        """Whether the step was taken. Fails unless the site and the rules agree on that."""
        expected = {None: (200, 201), UNLISTED: (404,), FOREIGN: (404,)}.get(self.refusal)
        assert response.status_code in (expected or (403, 409)), response.text
        return not self.refusal

    def page_agrees(self, page):
        errors = re.findall(ERROR, page)
        assert bool(errors) == bool(self.refusal), errors
        return not self.refusal

    @step(16, by_any_team("benchmarks"), Benchmark.why_not_submit)
    def submit(self, benchmark, team):
        if self.refusal:
            self.api_agrees(self.people[team].begin(1000, benchmark.slug))
        else:
            number = self.pick("forecast", [*FORECASTS, None])
            self.send(benchmark, team, number, self.pick("visibility", ["public", *OPENNESS]))

    def send(self, benchmark, team, number, visibility):
        name, array = self.new_name("Method"), forecast(benchmark.slug, number)
        row = self.people[team].send(
            name, array, slug=benchmark.slug, values="probabilities", visibility=visibility
        )
        self.entries.append(entry := Entry(benchmark, team, name, visibility, number, row.key))
        self.rows[entry] = row
        benchmark.submit(entry)

    @step(10, lambda world: [()] * any(benchmark.jobs for benchmark in world.benchmarks))
    def run_workers(self):
        work("rank", "lpips")
        place_latecomers()  # a chore of the sweeper
        for benchmark in self.benchmarks:
            benchmark.work()

    @step(7, by_any_team("entries"), Entry.why_not_change)
    def edit(self, entry, team):
        others = [visibility for visibility in OPENNESS if visibility != entry.visibility]
        changes = {"name": self.new_name("Method"), "visibility": self.pick("visibility", others)}
        person = self.people[team]
        if not self.refusal and self.pick("through", ["page", "api"]) == "page":
            taken = self.page_agrees(person.open_form(f"/entries/{entry.key}/edit/")(**changes))
        else:
            taken = self.api_agrees(person.call("patch", f"entries/{entry.key}", **changes))
        if taken:
            entry.name, entry.visibility = changes.values()

    @step(3, by_any_team("entries"), Entry.why_not_change)
    def withdraw(self, entry, team):
        if self.api_agrees(self.people[team].call("delete", f"entries/{entry.key}")):
            entry.withdraw()

    @step(3, by_any_team("entries"), Entry.why_not_nominate)
    def nominate(self, entry, team):
        if self.api_agrees(self.people[team].call("post", f"entries/{entry.key}/nomination")):
            entry.nominate()

    @step(3, each("teams"))
    def rename(self, team):
        team.name = self.new_name("Team")
        save = self.admin.open_form(f"{ADMIN}/team/{self.rows[team].pk}/change/")
        self.page_agrees(save(name=team.name))

    @step(2, each("teams"))
    def revoke_token(self, team):
        """The form that created the token is then sent again, as by Back and reload."""
        person, name = self.people[team], self.new_name("Token")
        create_token = person.open_form("/account/")
        secret = re.search(r"etide_[\w-]{43}", create_token(action="create", name=name))[0]
        assert is_valid_token(secret)
        person.press("/account/", "revoke", id=person.user.tokens.get(name=name).pk)
        create_token(action="create", name=name)
        self.revoked_secrets.append(secret)
        assert not any(map(is_valid_token, self.revoked_secrets))

    @step(1.2, each("teams"))
    def delete_account(self, team):
        """The team has no member left, and a new team takes its turn."""
        person = self.people.pop(team)
        person.browser.post("/accounts/reauthenticate/", {"password": "secret"})
        assert "account is deleted" in person.press("/account/delete/", "")
        self.revoked_secrets.append(person.token)
        assert not is_valid_token(person.token)
        self.teams[self.teams.index(team)] = self.make_team()
        if entries := [entry for entry in self.entries if entry.team is team]:
            self.rows[team].refresh_from_db()
            assert self.rows[team].name.startswith("Former team")
            self.rename(team)  # a LaTeX table would break that name across lines
        for entry in entries:
            entry.delete_if_unpublished()

    def act_on(self, table, thing, action):
        chosen = self.rows[thing].pk
        self.page_agrees(self.admin.press(f"{ADMIN}/{table}/", action, _selected_action=chosen))

    @step(2, each("teams", lambda team: not team.suspended))
    def suspend(self, team):
        self.act_on("team", team, "suspend")
        team.suspended = True

    @step(1.5, each("teams", lambda team: team.suspended))
    def reinstate(self, team):
        self.act_on("team", team, "reinstate")
        team.suspended = False

    @step(3, each("entries", lambda entry: not entry.hidden))
    def hide(self, entry):
        self.act_on("submission", entry, "hide")
        entry.hidden = True

    @step(2, each("entries", lambda entry: entry.hidden))
    def show(self, entry):
        self.act_on("submission", entry, "show")
        entry.hidden = False

    def change(self, benchmark, **fields):
        return self.page_agrees(self.admin.open_form(self.tool(benchmark, "change"))(**fields))

    @step(2, each("benchmarks", lambda benchmark: benchmark.listed))
    def unlist(self, benchmark):
        self.change(benchmark, listed=None)
        benchmark.listed = False

    @step(3, each("benchmarks", lambda benchmark: not benchmark.listed))
    def relist(self, benchmark):
        self.change(benchmark, listed="on")
        benchmark.listed = True

    @step(2, each("benchmarks"))
    def rescore_in_place(self, benchmark):
        self.stage(benchmark, benchmark.live)

    @step(5, other_truths, Benchmark.why_not_rescore)
    def stage(self, benchmark, version):
        dataset = self.rows[benchmark].datasets.get(version=version)
        form = {"reason": "Because", "dataset": dataset.pk, "backbone": "alex"}
        response = self.admin.browser.post(self.tool(benchmark, "rescore"), form, follow=True)
        if self.page_agrees(response.text):
            benchmark.rescore(version, response.request["PATH_INFO"])
            named = re.findall(SIGNATURE, response.text)[-1]
            assert benchmark.signatures.setdefault(version, named) == named
            known = [signature for b in self.benchmarks for signature in b.signatures.values()]
            assert known.count(named) == 1

    @step(2, each("rescores"), Rescore.why_not_cancel)
    def cancel(self, rescore):
        if self.page_agrees(self.admin.press(rescore.address, "cancel")):
            rescore.cancel()

    @step(4, each("rescores"), Rescore.why_not_publish)
    def publish(self, rescore):
        if self.page_agrees(self.admin.press(rescore.address, "publish")):
            rescore.publish()

    @step(2, each("rescores"), Rescore.why_not_roll_back)
    def roll_back(self, rescore):
        if self.page_agrees(self.admin.press(rescore.address, "roll_back")):
            rescore.roll_back()

    @step(3, each("benchmarks", lambda b: b.has_private_clips and not b.closed))
    def close(self, benchmark):
        now = timezone.now()  # to the microsecond, so that every entry came in time
        self.change(benchmark, closes_at_0=f"{now:%Y-%m-%d}", closes_at_1=f"{now:%H:%M:%S.%f}")
        benchmark.close()

    @step(2, each("benchmarks", lambda b: b.closed), Benchmark.why_not_move_closing)
    def reopen(self, benchmark):
        if self.change(benchmark, closes_at_0="2999-01-01", closes_at_1="12:00"):
            benchmark.closed = False

    @step(1, each("benchmarks"), Benchmark.why_not_reveal)
    def reveal(self, benchmark):
        save = self.admin.open_form(self.tool(benchmark, "reveal"))
        if self.page_agrees(save(understood="on")):
            benchmark.reveal()
