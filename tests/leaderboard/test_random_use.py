"""Teams, an admin and workers act at random, and every viewer must get what the rules say.

ETIDE_TEST_LONG_RUN=SEED makes it a long run, with that seed. A failure lists the steps before it.
"""

import os
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import product
from random import Random

import hypothesis
from django.db import transaction
from hypothesis import Phase, note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.leaderboard import publication_rules, viewers
from tests.leaderboard.step_registry import STEPS
from tests.leaderboard.steps import World
from tests.leaderboard.viewers import BOARD_FORMATS, FORMATS

LONG_RUN = os.environ.get("ETIDE_TEST_LONG_RUN")
SEED = LONG_RUN or 0
# The first run depends on the seed alone. In later ones, Hypothesis also draws on the constants
# in the product's source, so any change to that could make a quick test miss a kind of step.
RUNS, STEPS_IN_A_RUN = (6, 180) if LONG_RUN else (1, 115)
WEIGHT_OF_A_REFUSAL = 1.2
REFUSALS = [
    *("unlisted", "another team's", "withdrawn", "not scored", "closed", "suspended", "quota"),
    *("wrong state", "jobs to do", "another re-score", "revealed", "nothing to reveal"),
    publication_rules.WOULD_LEAK,
    publication_rules.SEALING_PUBLIC_CLIPS,
    publication_rules.REOPENING_PUBLIC_TRUTH,
    publication_rules.IMPORTING_PUBLIC_TRUTH,
]


class RandomUse(RuleBasedStateMachine):
    """It has one rule, which chooses among the steps that are most overdue.

    Given a rule for each step, Hypothesis would switch many of them off in each run, and a quick
    test would seldom get as far as rolling back or revealing.
    """

    def __init__(self, in_all_runs, directory):
        super().__init__()
        self.directory = directory
        self.in_all_runs, self.taken, self.turn = in_all_runs, Counter(), 0
        self.shuffler, self.cleanup = Random(SEED), ExitStack()
        # Each run starts from an empty database.
        self.cleanup.enter_context(transaction.atomic())
        self.cleanup.callback(transaction.set_rollback, True)

    def teardown(self):
        self.cleanup.close()

    def pick(self, what, options):
        """Shuffled, as the first run of Hypothesis always draws the first option."""
        shuffled = self.shuffler.sample(options, len(options))
        chosen = shuffled[self.data.draw(st.sampled_from(range(len(options))))]
        note(f"{what}: {chosen}")
        return chosen

    @initialize(data=st.data(), breadth=st.sampled_from([3, 6, 30]))
    def start(self, data, breadth):
        """With each team on several boards, and an unlisted board that has something to hide."""
        self.data, self.breadth = data, breadth
        self.world = world = World(self.pick, self.directory)
        first, second, third = world.teams
        ordinary, unlisted, challenge = world.benchmarks
        world.send(ordinary, first, 0, "public")
        world.send(ordinary, second, 0, "anonymous")
        world.send(ordinary, third, 1, "public")
        world.send(unlisted, first, 1, "public")
        world.send(challenge, first, 2, "public")
        world.send(challenge, second, 3, "private")
        world.send(challenge, third, 4, "public")
        world.run_workers()
        world.unlist(unlisted)

    @rule(data=st.data())
    def take_a_step(self, data):
        self.data, self.turn = data, self.turn + 1
        moves, weights = defaultdict(list), {}
        for step in STEPS:
            for target in step.targets(self.world):
                refusal = step.why_not(*target)
                kind = f"refused: {refusal}" if refusal else step.act.__name__
                weights[kind] = WEIGHT_OF_A_REFUSAL if refusal else step.weight
                moves[kind].append((step.act.__name__, target, refusal))
        overdue = sorted(moves, key=lambda kind: (self.taken[kind] + 0.5) / weights[kind])
        kind = data.draw(st.sampled_from(overdue[: self.breadth]))
        name, target, self.world.refusal = self.pick(f"step {self.turn}", moves[kind])
        getattr(self.world, name)(*target)
        self.taken[kind] += 1
        self.in_all_runs[kind] += 1
        if self.world.catalog in target:
            self.world.check_downloads()
        else:
            self.compare(target)

    def compare(self, target):
        """Each viewer reads each board, and each board is read in each format.

        All pairs of viewer and format would be too slow, so the pairs change with every step.
        """
        world = self.world
        touched = [entry for entry in world.entries if entry in target]
        for turn, viewer in enumerate(world.viewers, self.turn):
            form, board_form = in_turn(turn, FORMATS), in_turn(turn, BOARD_FORMATS)
            for benchmark in world.benchmarks:
                viewers.check_board(viewer, benchmark, "public", board_form)
                if benchmark.revealed:
                    viewers.check_board(viewer, benchmark, "final", board_form)
            viewers.check_entry(viewer, in_turn(turn, touched or world.entries), form)
            if viewer.team:
                viewers.check_own_entries(viewer, world.entries, form)
                viewers.check_quota(viewer, in_turn(turn, world.benchmarks))
        # One viewer looks further, also for a final board that is not there.
        viewer = in_turn(self.turn, world.viewers)
        viewers.check_benchmarks(viewer, world.benchmarks, in_turn(self.turn, FORMATS))
        benchmark, view = in_turn(self.turn, [*product(world.benchmarks, ["best", "final"])])
        viewers.check_board(viewer, benchmark, view, in_turn(self.turn // 6, BOARD_FORMATS))


def in_turn(turn, options):
    return options[turn % len(options)]


def test_every_viewer_gets_what_the_rules_say(db, settings, caplog, tmp_path):
    for logger in ("leaderboard", "django.request"):  # or they bury the steps
        caplog.set_level("ERROR", logger)
    settings.EXPORTS_PER_MINUTE = settings.API_REQUESTS_PER_MINUTE = 1_000_000
    taken = Counter()

    @hypothesis.seed(SEED)
    def machine():
        return RandomUse(taken, tmp_path)

    # Shrinking would take hours, as each try is a whole run.
    length = {"max_examples": RUNS, "stateful_step_count": STEPS_IN_A_RUN}
    run_state_machine_as_test(
        machine, settings=hypothesis.settings(**length, phases=[Phase.generate])
    )
    print(*(f"{times:5} {kind}" for kind, times in sorted(taken.items())), sep="\n")
    kinds = [step.act.__name__ for step in STEPS] + [f"refused: {why}" for why in REFUSALS]
    assert set(taken) == set(kinds)
