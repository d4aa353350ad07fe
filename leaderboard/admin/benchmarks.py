from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html_join

from leaderboard.admin.base import AuditedAdmin, admin_url
from leaderboard.admin.forms import (
    BenchmarkForm,
    NewBenchmarkForm,
    PublishForm,
    RescoreForm,
    RevealForm,
    TrainingFilesForm,
    TruthForm,
)
from leaderboard.confirmations import ConfirmationForm
from leaderboard.errors import USER_FACING, in_words
from leaderboard.models import Benchmark
from leaderboard.queries import finals as final_queries
from leaderboard.queries import rescores as rescore_queries
from leaderboard.services import benchmarks, finals, moderation, rescores, training_files
from leaderboard.services.publication_state import publication_change
from leaderboard.views.common import user_of


def _warn_if_closed(request: HttpRequest, benchmark: Benchmark) -> None:
    if benchmark.closed:
        messages.warning(
            request,
            f"{benchmark.closes_at:%Y-%m-%d %H:%M} UTC has passed, so nobody can submit. Nothing "
            "is revealed yet, and you can still correct the time.",
        )


def _what_is_published(benchmark: Benchmark) -> str:
    files = "The files are published." if benchmark.files_published else "No files are published."
    if benchmark.sealed:
        return f"{files} The test inputs are sealed, and are never among them."
    return files + (" The seed is public, and stays so." if benchmark.has_public_seed else "")


@publication_change
def _run_confirmed(form: ConfirmationForm, change: Callable[[], None]) -> None:
    form.require_shown_state()
    change()


@admin.register(Benchmark)
class BenchmarkAdmin(AuditedAdmin):
    form = BenchmarkForm
    list_display = ["name", "slug", "clips", "listed", "files_published", "closes_at", "signature"]
    list_select_related = ["edition__dataset"]
    readonly_fields = [
        "clips",
        "signature",
        "versions",
        "stale",
        "files_published",
        "seed_published",
        "revealed_at",
    ]
    fieldsets = [
        (
            None,
            {"fields": ["name", "slug", "listed", "simulated", "description", "credit", "licence"]},
        ),
        ("Rules", {"fields": ["rules", "closes_at", "quota", "quota_hours", "keep_days"]}),
        ("Models", {"fields": ["takes", "model_megabytes", "model_memory_gb", "model_seconds"]}),
        ("Data", {"fields": [*readonly_fields, "labelled_open"]}),
    ]
    actions = ["rescore_selected"]
    tools = {
        "reveal": "Reveal the final board",
        "rescore": "Re-score",
        "publish": "Publish data",
        "truth": "Add corrected truth",
        "training": "Add training files",
    }

    def tools_for(self, row: Benchmark) -> dict[str, str]:
        useful = {"reveal": row.closed and row.awaits_reveal, "training": not row.prepare_command}
        return {tool: label for tool, label in self.tools.items() if useful.get(tool, True)}

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        """Omit Django's transaction, which would block all writers while clips are compared."""
        try:
            return self._changeform_view(request, object_id, form_url, extra_context)  # type: ignore[attr-defined]
        except USER_FACING as error:  # another change came between validating and saving
            messages.error(request, in_words(error))
            return redirect(request.path)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        changes = {name: form.cleaned_data[name] for name in form.changed_data}

        @publication_change
        def save_changes() -> None:
            moderation.update_benchmark(obj, changes)
            self.record_edit(request, obj, form)

        if changes:
            save_changes()
        if "closes_at" in changes:
            _warn_if_closed(request, obj)
        if "takes" in changes and form.initial["takes"] == Benchmark.Takes.SEALED:
            messages.warning(request, "No files are published until you choose Publish data.")

    def signature(self, benchmark: Benchmark) -> str:
        return benchmark.live.signature

    @admin.display(description="Truth")
    def versions(self, benchmark: Benchmark) -> str:
        rows = ((d, d.public_clips, d.private_clips) for d in benchmark.datasets.all())
        return format_html_join("", "<div>{}: {} public and {} private clips</div>", rows)

    @admin.display(description="Stale entries")
    def stale(self, benchmark: Benchmark) -> int:
        return rescore_queries.stale(benchmark, benchmark.live).count()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("leaderboard.add_benchmark")

    # Not Django's own view, whose transaction would block all writers while the files are read.
    def add_view(self, request: HttpRequest, *_: Any, **__: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = NewBenchmarkForm(request.POST or None, request.FILES or None)

        def create(data: dict[str, Any]) -> Benchmark:
            stored = form.store()
            benchmarks.create(user_of(request), form.instance, stored, data["backbone"])
            if form.instance.listed:
                messages.success(request, "The benchmark is ready for entries.")
            else:
                messages.success(request, "Only admins see the benchmark until you tick Listed.")
            _warn_if_closed(request, form.instance)
            return form.instance

        return self.form_page(request, form, create, "Create benchmark")

    def truth(self, request: HttpRequest, benchmark: Benchmark) -> HttpResponse:
        form = TruthForm(request.POST or None, request.FILES or None)

        def add(_: dict[str, Any]) -> Benchmark:
            stored = form.store(correcting=benchmark)
            messages.success(request, benchmarks.add_version(user_of(request), benchmark, stored))
            return benchmark

        note = "Without a manifest, the present one is kept. The board changes only on a re-score."
        return self.form_page(request, form, add, "Add corrected truth", note=note)

    def training(self, request: HttpRequest, benchmark: Benchmark) -> HttpResponse:
        form = TrainingFilesForm(request.POST or None, request.FILES or None, benchmark)

        def add(_: dict[str, Any]) -> Benchmark:
            offer = partial(training_files.offer, user_of(request), benchmark, form.store())
            _run_confirmed(form, offer)
            messages.success(request, f"They are stored. {_what_is_published(benchmark)}")
            return benchmark

        note = "They are checked for test clips, and replace any earlier files of their split."
        return self.form_page(request, form, add, self.tools["training"], note=note)

    def publish(self, request: HttpRequest, benchmark: Benchmark) -> HttpResponse:
        form = PublishForm(request.POST or None, benchmark)

        def publish(data: dict[str, Any]) -> Benchmark:
            change = partial(moderation.publish_data, user_of(request), benchmark, data["what"])
            _run_confirmed(form, change)
            messages.success(request, _what_is_published(benchmark))
            return benchmark

        licence = benchmark.licence or "none is recorded. Ask the owners of the data first."
        warning = moderation.sealing_warning(benchmark)
        note = f"{_what_is_published(benchmark)} {warning} Licence: {licence}"
        return self.form_page(request, form, publish, "Publish data", note=note)

    def reveal(self, request: HttpRequest, benchmark: Benchmark) -> HttpResponse:
        if "reveal" not in self.tools_for(benchmark):
            messages.error(
                request, "Only a closed benchmark's private scores can be revealed, once."
            )
            return redirect(admin_url(benchmark))

        form = RevealForm(request.POST or None, benchmark)

        def reveal(_: dict[str, Any]) -> Benchmark:
            _run_confirmed(form, partial(finals.reveal, user_of(request), benchmark))
            messages.success(request, "The final board is public.")
            return benchmark

        return self.form_page(
            request,
            form,
            reveal,
            self.tools["reveal"],
            "admin/reveal.html",
            benchmark=benchmark,
            finalists=len(final_queries.expected(benchmark, benchmark.live)),
            staged=rescore_queries.staged(benchmark),
            **final_queries.open_matters(benchmark),
        )

    def rescore(self, request: HttpRequest, benchmark: Benchmark) -> HttpResponse:
        return self.form_page(
            request,
            RescoreForm(request.POST or None, benchmark),
            lambda data: rescores.start(user_of(request), benchmark, **data),
            "Re-score",
            note=f"{benchmark.name}. Under a new signature, you see the scores before you publish.",
        )

    @admin.action(description="Re-score the selected benchmark", permissions=["change"])
    def rescore_selected(self, request: HttpRequest, chosen: Any) -> HttpResponse | None:
        if len(chosen) > 1:
            messages.error(request, "Select one benchmark at a time.")
            return None
        return redirect(reverse("admin:leaderboard_benchmark_rescore", args=[chosen[0].pk]))
