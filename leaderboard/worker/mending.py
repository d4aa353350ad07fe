"""A file that is sent again takes the place of its damaged copy, free of charge."""

from leaderboard.models import Submission
from leaderboard.queries.damage import damaged_entries
from leaderboard.services import blobs, outcomes
from leaderboard.services.jobs import Claim
from leaderboard.worker import files
from scoring.errors import InputError


def mend(claim: Claim) -> bool:
    """True if the job's file was new and has mended an entry, which ends the job."""
    sent = claim.jobs[0].evaluation.submission
    if sent.state != Submission.State.PENDING or not sent.team_id or claim.jobs[0].is_piece:
        return False
    damaged = damaged_entries(sent.team_id, sent.benchmark).exclude(pk=sent.pk)
    for entry in damaged.filter(values=sent.values, is_model=sent.is_model):
        if _has_the_file_of(entry, sent):
            outcomes.mend(claim, entry)
            return True
    if sent.only_mends:
        raise InputError(
            "This file does not mend a damaged entry of your team, and no new entry is possible "
            "just now. Send the very file that the entry had, declared in the same way."
        )
    return False


def _has_the_file_of(entry: Submission, sent: Submission) -> bool:
    with files.open_sent(sent) as file:
        if entry.fingerprint:
            return files.fingerprint_of(sent, file) == entry.fingerprint
        return entry.predictions is not None and blobs.was_stored_from(entry.predictions, file)
