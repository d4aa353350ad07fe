"""The site's rules as the docs state them, in plain lists. Nothing here imports the product.

Each `why_not_` function gives the reason for which a step must be refused, or None.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

OPENNESS = ["public", "anonymous", "private"]
# These two get a 404, so as not to tell that the thing exists.
UNLISTED, FOREIGN = "unlisted", "another team's"


def first_reason(*reasons):
    return next((reason for applies, reason in reasons if applies), None)


@dataclass(eq=False)
class Team:
    name: str
    suspended: bool = False

    def __repr__(self):
        return self.name


@dataclass(eq=False)
class Entry:
    benchmark: "Benchmark"
    team: Team
    name: str
    visibility: str
    # None stands for a file of values that are no probabilities.
    forecast: int | None
    key: str
    state: str = "queued"
    # The versions of the truth under which it has a result, the latest result last.
    results: list[int] = field(default_factory=list)
    withdrawn: bool = False
    hidden: bool = False
    nominated: bool = False
    # None if it was withdrawn by then.
    visibility_at_closing: str | None = None
    finalist: bool = False
    holds_place: bool = False
    has_file: bool = True

    def __repr__(self):
        return f"{self.name} ({self.team}, {self.benchmark})"

    @property
    def status(self):
        return "withdrawn" if self.withdrawn else self.state

    @property
    def on_board(self):
        return self.status == "ranked" and not self.hidden and self.visibility != "private"

    @property
    def outdated(self):
        return self.benchmark.live not in self.results

    @property
    def version(self):
        """Of the truth that its shown result was measured against."""
        if not self.outdated:
            return self.benchmark.live
        published = [version for version in self.results if version in self.benchmark.published]
        return published[-1] if published else None

    def aiou(self, role="public"):
        return self.benchmark.scores[self.forecast, self.version, role]

    def why_not_change(self, team):
        return first_reason(
            (team is not self.team, FOREIGN),
            (not self.benchmark.listed, UNLISTED),
            (self.withdrawn, "withdrawn"),
        )

    def why_not_nominate(self, team):
        return self.why_not_change(team) or first_reason(
            (self.benchmark.closed, "closed"), (self.state != "ranked", "not scored")
        )

    def nominate(self):
        for entry in self.benchmark.entries_of(self.team):
            entry.nominated = entry is self

    def withdraw(self):
        self.withdrawn = True
        if self not in self.benchmark.in_play:
            self.benchmark.drop_jobs(lambda job: job.entry is self)

    def delete_if_unpublished(self):
        """For a team whose last member has deleted their account."""
        if self.withdrawn or self.visibility == "private":
            self.name, self.withdrawn, self.has_file = "Deleted entry", True, False
            self.benchmark.drop_jobs(lambda job: job.entry is self)


@dataclass(eq=False)
class Rescore:
    benchmark: "Benchmark"
    old: int
    new: int
    state: str
    address: str

    def __repr__(self):
        return f"{self.benchmark} from truth {self.old} to {self.new} ({self.state})"

    def why_not_cancel(self):
        return first_reason((self.state not in ("in place", "staged"), "wrong state"))

    def cancel(self):
        self.state = "cancelled"
        self.benchmark.drop_jobs(lambda job: job.rescore is self)

    def why_not_publish(self):
        waiting = any(job.rescore is self for job in self.benchmark.jobs)
        return first_reason((self.state != "staged", "wrong state"), (waiting, "jobs to do"))

    def publish(self):
        self.state = "published"
        self.benchmark.switch_to(self.new)

    def why_not_roll_back(self):
        overtaken = self.benchmark.live != self.new or self.benchmark.staged
        return first_reason(
            (self.state != "published", "wrong state"), (overtaken, "another re-score")
        )

    def roll_back(self):
        self.state = "rolled back"
        self.benchmark.switch_to(self.old)
        self.benchmark.queue_missing(self.old, self)


class Job(NamedTuple):
    entry: Entry
    version: int
    rescore: Rescore | None


@dataclass(eq=False)
class Benchmark:
    slug: str
    listed: bool
    quota: int
    has_private_clips: bool
    # aIoU by forecast, version of the truth, and role of the clips.
    scores: dict
    # By version of the truth. The site chooses them, so they are noted when it first names them.
    signatures: dict[int, str] = field(default_factory=dict)
    live: int = 1
    published: set[int] = field(default_factory=lambda: {1})
    closed: bool = False
    revealed: bool = False
    entries: list[Entry] = field(default_factory=list)
    rescores: list[Rescore] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)

    def __repr__(self):
        return self.slug

    def entries_of(self, team):
        return [entry for entry in self.entries if entry.team is team]

    def remaining(self, team):
        charged = (e.state == "ranked" or e.status == "queued" for e in self.entries_of(team))
        return self.quota - sum(charged)

    def why_not_submit(self, team):
        return first_reason(
            (not self.listed, UNLISTED),
            (team.suspended, "suspended"),
            (self.closed, "closed"),
            (self.remaining(team) == 0, "quota"),
        )

    def submit(self, entry):
        self.entries.append(entry)
        self.jobs.append(Job(entry, self.live, None))
        if self.staged:
            self.jobs.append(Job(entry, self.staged.new, self.staged))

    def work(self):
        for entry, version, _ in self.jobs:
            if entry.state == "queued":
                scored = [e.forecast for e in self.entries_of(entry.team) if e.status == "ranked"]
                entry.state = first_reason(
                    (entry.forecast is None, "refused"),
                    (entry.forecast in scored, "duplicate"),
                    (True, "ranked"),
                )
            if entry.state == "ranked":
                entry.results = [*(v for v in entry.results if v != version), version]
        self.jobs = []
        if self.revealed:
            self.choose_finalists()

    def drop_jobs(self, unwanted):
        self.jobs = [job for job in self.jobs if not unwanted(job)]

    @property
    def staged(self):
        return next((each for each in self.rescores if each.state == "staged"), None)

    @property
    def in_play(self):
        """Also a withdrawn entry, while it has a place on the final board or may be chosen."""
        undecided = self.has_private_clips and self.closed and not self.revealed
        return [
            e
            for e in self.entries
            if e.has_file
            if e.status in ("queued", "ranked")
            or e.holds_place
            or (undecided and e.state == "ranked" and e.visibility_at_closing)
        ]

    def why_not_rescore(self, version):
        return first_reason((version != self.live and self.staged, "another re-score"))

    def rescore(self, version, address):
        state = "in place" if version == self.live else "staged"
        self.rescores.append(rescore := Rescore(self, self.live, version, state, address))
        if state == "staged":
            self.queue_missing(version, rescore)
        else:
            self.jobs += [Job(e, version, rescore) for e in self.in_play if e.state == "ranked"]

    def queue_missing(self, version, rescore):
        coming = [job.entry for job in self.jobs if job.version == version]
        missing = [e for e in self.in_play if version not in e.results and e not in coming]
        self.jobs += [Job(entry, version, rescore) for entry in missing]

    def switch_to(self, version):
        self.drop_jobs(lambda job: job.version == self.live)
        self.live = version
        self.published.add(version)

    def why_not_move_closing(self):
        return first_reason((self.revealed, "revealed"))

    def close(self):
        self.closed = True
        for entry in self.entries:
            entry.visibility_at_closing = None if entry.withdrawn else entry.visibility

    def why_not_reveal(self):
        due = self.has_private_clips and self.closed and not self.revealed
        return first_reason((not due, "nothing to reveal"))

    def reveal(self):
        self.revealed = True
        self.choose_finalists()

    def choose_finalists(self):
        """For each team that has none yet. Of equals, the earlier entry."""

        def preference(entry):
            openness = OPENNESS.index(entry.visibility_at_closing)
            score = -1 if entry.outdated else entry.aiou()
            return entry.hidden, not entry.nominated, openness, -score

        candidates = [e for e in self.entries if e.state == "ranked" and e.visibility_at_closing]
        for entry in sorted(candidates, key=preference):
            if not any(other.finalist for other in self.entries_of(entry.team)):
                entry.finalist, entry.holds_place = True, not entry.withdrawn

    def competing(self, role):
        """What a board ranks, in its order. The final one does not show all of these."""
        if role == "public":
            entries = [entry for entry in self.entries if entry.on_board]
        else:
            entries = [entry for entry in self.entries if entry.holds_place and not entry.hidden]
        return sorted(entries, key=lambda entry: 1 if entry.outdated else -entry.aiou(role))

    def best_of_each_team(self):
        best = {}
        for entry in self.competing("public"):
            best.setdefault(entry.team if entry.visibility == "public" else entry, entry)
        return list(best.values())


def rank(entry, rivals, role):
    """The rank that it has among them, or would have. Equal scores share one."""
    if entry.outdated:
        return None
    return 1 + sum(not rival.outdated and rival.aiou(role) > entry.aiou(role) for rival in rivals)
