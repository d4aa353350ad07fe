from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, F, FloatField, OuterRef, Q, QuerySet, Subquery
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html_join

from leaderboard.admin.base import AuditedAdmin
from leaderboard.admin.forms import ReasonForm
from leaderboard.models import Benchmark, Evaluation, Job, Rescore, Submission
from leaderboard.report.cells import as_text
from leaderboard.services import moderation, rescores
from leaderboard.services.locking import writing
from leaderboard.views.common import user_of
from scoring.results.metrics import RANKING

# Events are too noisy for an honest forecast to come near this.
_IMPLAUSIBLE_AIOU = 0.9


class FlagFilter(admin.SimpleListFilter):
    title = parameter_name = "flag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("equal", "Equal to another team's"), ("perfect", "Implausibly perfect")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        flagged = {"equal": Q(has_twin=True), "perfect": Q(live_aiou__gt=_IMPLAUSIBLE_AIOU)}
        return queryset.filter(flagged.get(self.value() or "", Q()))


def flag_action(flag: str, value: bool, label: str) -> Any:
    def act(_: Any, request: HttpRequest, chosen: Any) -> None:
        moderation.set_flag(user_of(request), chosen, flag, value)
        messages.success(request, "Done.")

    act.__name__ = label.split()[0].lower()
    return admin.action(act, description=label, permissions=["change"])


def _name_skipped(request: HttpRequest, skipped: list[Submission]) -> None:
    if skipped:
        names = ", ".join(map(str, skipped[:20]))
        messages.warning(request, f"Left out, as withdrawn or with no file any more: {names}")


@admin.register(Submission)
class SubmissionAdmin(AuditedAdmin):
    list_display = [
        "name", "benchmark", "team", "state", "aiou", "flags", "visibility", "created_at",
    ]  # fmt: skip
    list_filter = [
        FlagFilter,
        "benchmark",
        "state",
        "visibility",
        "hidden",
        "verified",
        "withdrawn",
    ]
    list_select_related = ["benchmark", "team"]
    search_fields = ["name", "key", "team__name", "fingerprint"]
    readonly_fields = [
        "name", "key", "benchmark", "team", "submitted_by", "created_at", "state", "message",
        "visibility", "withdrawn", "values", "file", "fingerprint", "aiou", "flags", "jobs",
        "log",
    ]  # fmt: skip
    fields = [*readonly_fields, "hidden", "verified"]
    actions = [
        "rescore_selected",
        "requeue",
        flag_action("hidden", True, "Hide from the board"),
        flag_action("hidden", False, "Show on the board again"),
        flag_action("verified", True, "Mark as verified"),
        flag_action("verified", False, "Unmark as verified"),
    ]
    tools = {"rescore": "Re-score"}

    def get_queryset(self, request: HttpRequest) -> Any:
        twins = Submission.objects.filter(
            fingerprint=OuterRef("fingerprint"), benchmark=OuterRef("benchmark"), team__isnull=False
        ).exclude(Q(team=OuterRef("team")) | Q(fingerprint=""))
        results = Evaluation.objects.filter(
            submission=OuterRef("pk"), edition=OuterRef("benchmark__edition"), current=True
        ).annotate(aiou=Cast(KT(f"headline__public__metrics__{RANKING.key}"), FloatField()))
        entries = super().get_queryset(request)
        return entries.annotate(live_aiou=Subquery(results.values("aiou")), has_twin=Exists(twins))

    @admin.display(description=RANKING.label, ordering="live_aiou")
    def aiou(self, entry: Any) -> str:
        return as_text(entry.live_aiou)

    def flags(self, entry: Any) -> str:
        raised = {
            "equal to another team's": entry.has_twin,
            "implausibly perfect": (entry.live_aiou or 0) > _IMPLAUSIBLE_AIOU,
            "verified": entry.verified,
            "hidden": entry.hidden,
            "withdrawn": entry.withdrawn,
        }
        return ", ".join(label for label, up in raised.items() if up)

    def file(self, entry: Submission) -> str:
        blob = entry.predictions
        return f"{entry.filename} ({filesizeformat(blob.size)})" if blob else "None stored"

    def jobs(self, entry: Submission) -> str:
        done_piece = Q(state=Job.State.DONE, first_clip__lt=F("end_clip"))
        jobs = Job.objects.filter(~done_piece, evaluation__submission=entry).order_by("pk")
        rows = (
            (f"{j.created_at:%Y-%m-%d %H:%M}", j.stage.label, j.state, j.attempts, j.message)
            for j in jobs
        )
        return format_html_join("", "<div>{} {}: {}, {} attempts. {}</div>", rows)

    def log(self, entry: Submission) -> str:
        rows = ((f"{a.at:%Y-%m-%d %H:%M}", a.action, a.detail) for a in entry.audit.order_by("pk"))
        return format_html_join("", "<div>{} {}. {}</div>", rows)

    @admin.action(description="Re-queue, from any state", permissions=["change"])
    def requeue(self, request: HttpRequest, chosen: QuerySet[Submission]) -> None:
        count, skipped = chosen.count(), moderation.requeue(user_of(request), chosen)
        messages.success(request, f"{count - len(skipped)} queued.")
        _name_skipped(request, skipped)

    def rescore(self, request: HttpRequest, entry: Submission) -> HttpResponse:
        return self.rescore_selected(request, Submission.objects.filter(pk=entry.pk))

    @admin.action(description="Re-score", permissions=["change"])
    def rescore_selected(self, request: HttpRequest, chosen: QuerySet[Submission]) -> HttpResponse:
        selection = Submission.objects.filter(pk__in=chosen.values("pk"))

        def start(data: dict[str, Any]) -> Rescore:
            with writing():
                started = [
                    rescores.start(user_of(request), benchmark, data["reason"], selection=selection)
                    for benchmark in Benchmark.objects.filter(pk__in=selection.values("benchmark"))
                ]
            _name_skipped(request, list(selection.exclude(evaluations__rescore__in=started)))
            return started[-1]

        # Carries the list's selection through this page, as Django's own actions do.
        kept = [
            (name, value)
            for name in ("action", "select_across", "_selected_action")
            for value in request.POST.getlist(name)
        ]
        form = ReasonForm(request.POST if "reason" in request.POST else None)
        note = (
            f"Selected entries: {selection.count()}. No quota is charged, and old scores are kept."
        )
        return self.form_page(request, form, start, "Re-score", note=note, kept=kept)
