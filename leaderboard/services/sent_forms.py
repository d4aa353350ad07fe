"""A double click sends a form twice, and the browser shows only the second answer."""

import time
from collections.abc import Callable
from datetime import timedelta

from django.http import HttpResponse, HttpResponseRedirect
from django.utils import timezone

from leaderboard.models import SentForm
from leaderboard.services.locking import writing

# A form that comes again within this time is the same click.
SAME_CLICK = timedelta(seconds=10)
# After this, the process that had the first click has probably died.
_LONGEST_WAIT = timedelta(seconds=30)


def answer_once(digest: str, answer: Callable[[], HttpResponse]) -> HttpResponse:
    """A repeat waits for the first. If that ended in a redirect, as actions do, it gets the same.

    Pages are not kept, as they may hold secrets.
    """
    while earlier := _earlier_or_begin(digest):
        if earlier.location:
            repeated = HttpResponseRedirect(earlier.location)
            repeated.cookies.load(earlier.cookies)
            return repeated
        time.sleep(0.05)
    response, sent = answer(), SentForm.objects.filter(digest=digest)
    if isinstance(response, HttpResponseRedirect):
        cookies = response.cookies.output(header="", sep=";")
        sent.update(location=response.url, cookies=cookies, expires_at=timezone.now() + SAME_CLICK)
    else:
        sent.delete()
    return response


@writing()
def _earlier_or_begin(digest: str) -> SentForm | None:
    forget_old()
    sent, first = SentForm.objects.get_or_create(
        digest=digest, defaults={"expires_at": timezone.now() + _LONGEST_WAIT}
    )
    return None if first else sent


def forget_old() -> None:
    SentForm.objects.filter(expires_at__lt=timezone.now()).delete()
