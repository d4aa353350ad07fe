import hashlib

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_safe

from leaderboard.editing import keep_only_changes
from leaderboard.errors import RefusalError
from leaderboard.forms import EntryForm, SubmitForm
from leaderboard.models import Submission
from leaderboard.queries import comparisons, damage, entries, leads, quota, visibility
from leaderboard.services import submissions
from leaderboard.views.common import (
    attempt,
    attempt_posted,
    command_context,
    user_of,
)


def entry(request: HttpRequest, key: str) -> HttpResponse:
    submission = visibility.submission_for(request.user, key)
    own = visibility.is_own(request.user, submission)
    if request.method == "POST":
        if not own:
            raise Http404
        user = user_of(request)
        actions = {
            "withdraw": (lambda: submissions.withdraw(user, key), "The entry is withdrawn."),
            "nominate": (lambda: submissions.nominate(user, key), "The entry is nominated."),
            "redeclare": (lambda: submissions.redeclare(user, key), ""),
        }
        attempt_posted(request, actions)
        return redirect(submission)

    found = entries.entry(submission, request.user)
    # While an entry waits, its page asks whether anything has changed.
    due_at = found["queue"] and found["queue"]["due_at"]
    overdue = bool(due_at and due_at < timezone.now())
    stage = hashlib.sha256(
        repr([found["status"], found["stages"], found["queue"], overdue]).encode()
    ).hexdigest()
    if request.GET.get("seen") == stage:
        return HttpResponse(status=204)
    context = {
        "entry": found,
        "just_this": [found],
        "backbone": (found["signature"] or "").rpartition(":")[2],
        "benchmark": submission.benchmark,
        "own": own,
        "quota_exempt": submission.quota_exempt,
        "stage": stage,
        "overdue": overdue,
        "lead": leads.around(submission),
        "behind": found["rank"] != 1,
        "gain": comparisons.gain_over_persistence(submission),
    }
    return render(request, "entries/entry.html", context)


@login_required
def edit(request: HttpRequest, key: str) -> HttpResponse:
    submission = visibility.submission_for(request.user, key)
    if not visibility.is_own(request.user, submission):
        raise Http404
    form = keep_only_changes(EntryForm, request)(request.POST or None, instance=submission)
    if form.is_valid() and attempt(
        request, lambda: submissions.edit(user_of(request), key, form.cleaned_data), "Saved."
    ):
        return redirect(submission)
    return render(
        request, "entries/edit.html", {"form": form, "key": key, "verified": submission.verified}
    )


@require_safe
@ensure_csrf_cookie
@login_required
def submit(request: HttpRequest, slug: str) -> HttpResponse:
    user = user_of(request)
    benchmark, team = visibility.benchmark_for(user, slug), visibility.team_of(user)
    # After a refusal, the next try starts with the same details.
    earlier = entries.own_submissions(user).filter(key=request.GET.get("like", ""))
    form = SubmitForm(initial=earlier.values(*Submission.DETAILS, "values").first())
    obstacle = None
    try:
        quota.require_may_send(user, benchmark)
    except RefusalError as error:
        obstacle = str(error)
    context = {
        "benchmark": benchmark,
        "form": form,
        "team": team,
        "like": earlier.values_list("key", flat=True).first() or "",
        "obstacle": obstacle,
        "damaged": damage.damaged_entries(team.pk, benchmark) if team else [],
        "quota": quota.quota_for(user, team, benchmark),
        "unfinished": user.uploads.filter(benchmark=benchmark).select_related("blob"),
    }
    return render(request, "entries/submit.html", context | command_context(request))
