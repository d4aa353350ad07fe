from django.core.validators import (
    MaxLengthValidator,
    MaxValueValidator,
    MinValueValidator,
    URLValidator,
)
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import get_random_string

from leaderboard.details import Visibility
from leaderboard.models.benchmarks import Benchmark
from leaderboard.models.blobs import Blob
from leaderboard.models.people import Team, User, one_line, plain_text
from scoring.protocol import Values

_VISIBILITIES = [(each.value, each.title()) for each in Visibility]
_WEB_LINK = [
    URLValidator(["http", "https"], message="Give a web address, an arXiv number or a DOI."),
    one_line,
]


def new_key() -> str:
    """Random, so that an address tells nothing about the entries around it."""
    return get_random_string(10, "abcdefghjkmnpqrstuvwxyz23456789")


class Upload(models.Model):
    """A file on its way in. It has arrived when its blob has the announced length."""

    blob = models.OneToOneField(Blob, models.CASCADE, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="uploads")
    team = models.ForeignKey(Team, models.CASCADE, related_name="uploads")
    benchmark = models.ForeignKey(Benchmark, models.CASCADE, related_name="+")
    length = models.BigIntegerField()
    filename = models.CharField(max_length=200, blank=True)
    # The client's name for the file's content: sending it again continues this upload.
    resume_key = models.CharField(max_length=200, blank=True)
    # Counts how often it was cut back, because the file had changed.
    revision = models.PositiveIntegerField(default=0)
    # By its first bytes.
    is_model = models.BooleanField(default=False)
    # tus asks for the Upload-Metadata header to be given back as it came.
    metadata = models.TextField(blank=True)


class Submission(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        SCORED = "scored"
        REFUSED = "refused"
        DUPLICATE = "duplicate"
        FAILED = "failed"

    # What the team says about it, and may edit.
    DETAILS = (
        "name",
        "visibility",
        "description",
        "paper_url",
        "code_url",
        "parameters_millions",
        "latency_ms",
        "extra_data",
    )

    key = models.CharField(max_length=10, unique=True, default=new_key)
    benchmark = models.ForeignKey(Benchmark, models.PROTECT, related_name="submissions")
    team = models.ForeignKey(
        Team, models.PROTECT, null=True, blank=True, related_name="submissions"
    )
    submitted_by = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    # Set when that account is deleted, so that a new one with its address gets no new quota.
    sender_digest = models.CharField(max_length=64, blank=True)
    # A baseline has no team. Unless it is a model, it has no file either: workers compute it.
    baseline = models.CharField(max_length=40, blank=True)
    # The file that was sent, which may also be a model.
    predictions = models.OneToOneField(Blob, models.SET_NULL, null=True, blank=True)
    is_model = models.BooleanField(default=False)
    # So many bytes at the end of a model's file are its second file, of weights.
    weights_bytes = models.BigIntegerField(default=0)
    # It has run on clips that are not public, so it costs a slot however it ends.
    saw_hidden_clips = models.BooleanField(default=False)
    # Its model has started on the test clips, so withdrawing it no longer frees its slot.
    began_test_clips = models.BooleanField(default=False)
    # An admin queued it again after it had ended without using the quota, so it uses no slot.
    quota_exempt = models.BooleanField(default=False)
    # It was let in past the quota or the closing time, only to replace a damaged file.
    only_mends = models.BooleanField(default=False)
    upload_id = models.UUIDField(null=True, blank=True, unique=True)
    filename = models.CharField(max_length=200, blank=True)
    values = models.CharField(
        max_length=13, choices=[(v.value, v.value) for v in Values], default=Values.LOGITS.value
    )

    name = models.CharField("method name", max_length=80, validators=[one_line])
    visibility = models.CharField(
        max_length=9, choices=_VISIBILITIES, default=Visibility.PRIVATE.value
    )
    description = models.TextField(
        blank=True,
        max_length=2000,
        validators=[MaxLengthValidator(2000), plain_text],
    )
    paper_url = models.CharField("paper link", max_length=300, blank=True, validators=_WEB_LINK)
    code_url = models.CharField("code link", max_length=300, blank=True, validators=_WEB_LINK)
    parameters_millions = models.FloatField(
        "parameters, in millions",
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(1e9)],
    )
    latency_ms = models.FloatField(
        "latency for one clip, in ms",
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(1e9)],
    )
    extra_data = models.CharField(
        "extra training data", max_length=200, blank=True, validators=[one_line]
    )

    state = models.CharField(max_length=9, choices=State, default=State.PENDING)
    message = models.TextField(blank=True)
    misdeclared = models.BooleanField(default=False)
    duplicate_of = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    fingerprint = models.CharField(max_length=32, blank=True, db_index=True)
    prethresholded = models.BooleanField(default=False)
    withdrawn = models.BooleanField(default=False)
    hidden = models.BooleanField(default=False)
    verified = models.BooleanField(default=False)
    nominated = models.BooleanField(default=False)
    # Set if the team changes the entry after closing, which must not change its finalist.
    visibility_at_closing = models.CharField(max_length=9, choices=_VISIBILITIES, blank=True)
    finalist = models.BooleanField(default=False)
    # A finalist keeps its place on the final board also while it is private or withdrawn.
    holds_place = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "entry"
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.name} ({self.key})"

    def get_absolute_url(self) -> str:
        return reverse("entry", args=[self.key])

    @property
    def can_be_scored(self) -> bool:
        return bool(self.baseline or self.predictions_id)
