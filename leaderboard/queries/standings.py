"""What is needed of every entry of a board. Each process keeps it until the board changes."""

from functools import lru_cache
from uuid import UUID

from leaderboard.details import Visibility
from leaderboard.figures import claimed_costs
from leaderboard.models import Benchmark
from leaderboard.queries import finals, results, visibility
from leaderboard.queries.ranking import Standing
from scoring.results.costs import costs_of


def standings(benchmark: Benchmark, *, final: bool = False, recipe: bool = False) -> list[Standing]:
    visibility.require_board(benchmark, final=final)
    return _standings(benchmark, benchmark.revision, final, recipe)


def slice_names(benchmark: Benchmark, *, final: bool) -> list[str]:
    """They are the same for every entry."""
    slices = f"brief__{results.role_of(final)}__slices"
    found = benchmark.live.evaluations.filter(current=True).values_list(slices, flat=True).first()
    return [each["name"] for each in found or []]


def aiou_in_slice(benchmark: Benchmark, name: str, *, final: bool) -> dict[str, float]:
    """By entry."""
    slices = f"brief__{results.role_of(final)}__slices"
    rows = benchmark.live.evaluations.filter(current=True).values_list("submission__key", slices)
    return {key: each["aiou"] for key, found in rows for each in found if each["name"] == name}


@lru_cache(maxsize=16)
def _standings(benchmark: Benchmark, _: UUID, final: bool, recipe: bool) -> list[Standing]:
    submissions = finals.placed(benchmark) if final else results.on_board(benchmark)
    tops = results.tops(benchmark.live, final=final, recipe=recipe)
    awaited = results.awaited(benchmark.live, {pk: top.scores for pk, top in tops.items()})
    measured = benchmark.live.evaluations.filter(current=True, submission__is_model=True)
    models = dict(measured.values_list("submission", "model"))
    found = []
    fields = ("pk", "key", "name", "visibility", "withdrawn", "team", "team__name")
    rows = submissions.order_by("created_at", "pk").values_list(
        *fields, "parameters_millions", "latency_ms", named=True
    )
    for arrival, row in enumerate(rows):
        named, model = row.team and row.visibility == Visibility.PUBLIC, models.get(row.pk)
        scores, merit = tops.get(row.pk, ({}, None))
        found.append(
            Standing(
                key=row.key,
                competitor=row.team if named else row.key,
                searchable=f"{row.name} {row.team__name}" if named else row.name,
                arrival=arrival,
                scores=scores | costs_of(model) if model else scores,
                merit=merit,
                shown=not row.withdrawn and row.visibility != Visibility.PRIVATE,
                name=row.name,
                hardware=model["hardware"] if model else "",
                claimed=claimed_costs(row.parameters_millions, row.latency_ms),
                awaited=awaited[row.pk],
            )
        )
    return found
