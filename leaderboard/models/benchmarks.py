import uuid
from datetime import UTC, datetime
from typing import Any, cast

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

from leaderboard.models.blobs import Blob, called
from leaderboard.models.notices import MARKDOWN
from leaderboard.models.people import User, one_line
from leaderboard.storage import StorageError
from scoring.clips.layout import Layout
from scoring.clips.manifest import Manifest
from scoring.protocol import Backbone
from scoring.results.signature import signature
from scoring.sandbox.files import Limits

BACKBONES = [(backbone.value, backbone.value) for backbone in Backbone]


def _between(least: float, most: float) -> list[Any]:
    """SQLite has no limits of its own, and dates overflow."""
    return [MinValueValidator(least), MaxValueValidator(most)]


class Benchmark(models.Model):
    class Takes(models.TextChoices):
        FILES = "files", "Files of predictions"
        BOTH = "both", "Files or models"
        MODELS = "models", "Models only"
        SEALED = "sealed", "Models only, and sealed: the test inputs are never published"

    slug = models.SlugField(unique=True, help_text="Names it in addresses and in commands.")
    name = models.CharField(max_length=100, validators=[one_line])
    description = models.TextField(blank=True)
    credit = models.TextField(blank=True, help_text="Who recorded the data.")
    licence = models.TextField(blank=True)
    rules = models.TextField(blank=True, help_text=f"Shown on the submit page. {MARKDOWN}")
    simulated = models.BooleanField(default=False, help_text="Labels the data as simulated.")
    listed = models.BooleanField(default=True, help_text="Otherwise only admins can see it.")
    closes_at = models.DateTimeField(
        null=True,
        blank=True,
        validators=[
            MinValueValidator(datetime(2000, 1, 1, tzinfo=UTC)),
            MaxValueValidator(datetime(3000, 1, 1, tzinfo=UTC)),
        ],
        help_text="In UTC. Nobody can submit later. Private scores show when you reveal them.",
    )
    quota = models.PositiveIntegerField(
        default=5,
        validators=_between(1, 1_000_000),
        help_text="Scores for each team, and for each person, within the window below.",
    )
    quota_hours = models.PositiveIntegerField(default=24, validators=_between(1, 1_000_000))
    keep_days = models.PositiveSmallIntegerField(
        "days to keep the files of private and withdrawn entries",
        null=True,
        blank=True,
        validators=_between(1, 30_000),
        help_text="Empty keeps them for ever. Scores stay, but cannot be re-scored without a file.",
    )
    takes = models.CharField("entries", max_length=6, choices=Takes, default=Takes.FILES)
    model_megabytes = models.PositiveIntegerField(
        "a model's size, in MB",
        default=Limits.megabytes,
        # ONNX's own limit is 2 GiB.
        validators=_between(1, 2000),
    )
    model_memory_gb = models.FloatField(
        "a model's memory, in GB",
        default=Limits.memory_gb,
        validators=_between(0.1, 1000),
        help_text="Loading takes up to three times the model's size.",
    )
    model_seconds = models.FloatField(
        "a model's time for one clip, in s",
        default=Limits.seconds_per_clip,
        validators=_between(0.001, 600),
        help_text="On one CPU thread.",
    )

    files_published = models.BooleanField(default=False)
    # Once true, it stays so: the benchmark can then never be sealed.
    inputs_were_public = models.BooleanField(default=False)
    seed_published = models.BooleanField(default=False)
    # From `etide prepare --standard`, whose seed is public.
    prepared_openly = models.BooleanField(default=False)
    labelled_open = models.BooleanField(
        "open answers",
        default=False,
        help_text="Tells participants that the ground truth may be known, which allows other "
        "benchmarks to publish it. It publishes nothing itself. This cannot be undone.",
    )

    clips = models.PositiveIntegerField()
    inputs = models.ForeignKey(Blob, models.PROTECT, null=True, blank=True, related_name="+")
    inputs_digest = models.CharField(max_length=64, blank=True)
    seed = models.TextField(blank=True)
    prepare_command = models.TextField(blank=True)
    # What the public board ranks. Null only while the benchmark is being created.
    edition = models.ForeignKey("Edition", models.PROTECT, null=True, blank=True, related_name="+")
    # The digest of each backbone's tensors, as of its first result.
    pinned_weights = models.JSONField(default=dict, blank=True)
    # When the organisers showed the private scores. That cannot be undone.
    revealed_at = models.DateTimeField(null=True, blank=True)
    # Changes whenever the board may have. No other board has it, so it is a whole cache key.
    revision = models.UUIDField(default=uuid.uuid4, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("board", args=[self.slug])

    @property
    def live(self) -> "Edition":
        return cast(Edition, self.edition)

    @property
    def closed(self) -> bool:
        return self.closes_at is not None and self.closes_at <= timezone.now()

    @property
    def takes_files(self) -> bool:
        return self.takes in (self.Takes.FILES, self.Takes.BOTH)

    @property
    def takes_models(self) -> bool:
        return self.takes != self.Takes.FILES

    @property
    def sealed(self) -> bool:
        return self.takes == self.Takes.SEALED

    @property
    def has_public_seed(self) -> bool:
        """Whether anyone who has the recordings can prepare its ground truth."""
        return self.seed_published or self.prepared_openly

    @property
    def open_answers(self) -> bool:
        return self.has_public_seed or self.labelled_open

    @property
    def requires_secret_truth(self) -> bool:
        in_progress = not self.closed or self.awaits_reveal
        return self.sealed or (in_progress and not self.open_answers)

    @property
    def publishes_inputs(self) -> bool:
        return not self.sealed and (self.files_published or self.has_public_seed)

    @property
    def model_limits(self) -> Limits:
        return Limits(self.model_megabytes, self.model_memory_gb, self.model_seconds)

    def offered_files(self) -> "models.QuerySet[Download]":
        """What publishing its files gives out."""
        harmless = models.Q(name__regex=r"^(train_|val_|sample_model\.)")
        return self.downloads.filter(harmless) if self.sealed else self.downloads.all()

    @property
    def showcase_clips(self) -> int:
        return self.clips - self.live.dataset.public_clips - self.live.dataset.private_clips

    @property
    def has_final_board(self) -> bool:
        return self.revealed_at is not None

    @property
    def awaits_reveal(self) -> bool:
        return self.live.dataset.private_clips > 0 and not self.has_final_board

    @property
    def shows_pictures(self) -> bool:
        """Showcase clips are the data set's too, so they wait for the admin's decision."""
        published = self.files_published or self.seed_published
        return published and self.live.dataset.showcase_clips > 0


def read_layout(blob: Blob) -> Layout:
    try:
        return Layout.from_json(blob.read(called("The benchmark's stored layout")))
    except ValueError as error:
        raise StorageError(f"The benchmark's stored layout cannot be read: {error}.") from error


class Dataset(models.Model):
    """One version of a benchmark's truth."""

    benchmark = models.ForeignKey(Benchmark, models.PROTECT, related_name="datasets")
    version = models.PositiveIntegerField()
    digest = models.CharField(max_length=64)
    # The name of the standard preparation, if these are its clips.
    preparation = models.CharField(max_length=40, blank=True)
    truth = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    # The manifest, and the clips of each board and slice, as JSON.
    layout = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    showcase = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")
    public_clips = models.PositiveIntegerField()
    public_groups = models.PositiveIntegerField()
    private_clips = models.PositiveIntegerField()
    private_groups = models.PositiveIntegerField()
    showcase_clips = models.PositiveIntegerField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["version"]
        constraints = [models.UniqueConstraint(fields=["benchmark", "version"], name="one_version")]

    def __str__(self) -> str:
        return f"Version {self.version} ({self.digest[:16]})"

    def read_layout(self) -> Layout:
        return read_layout(self.layout)

    def manifest(self) -> Manifest | None:
        return self.read_layout().manifest


class Edition(models.Model):
    """A signature: the truth, protocol and backbone under which scores are comparable."""

    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="editions")
    protocol_version = models.PositiveIntegerField()
    backbone = models.CharField(max_length=10, choices=BACKBONES)
    # Its scores show nowhere until it has been the board's.
    published = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["dataset", "protocol_version", "backbone"], name="one_edition"
            )
        ]

    def __str__(self) -> str:
        return self.signature

    @property
    def signature(self) -> str:
        return signature(self.dataset.digest, self.backbone, self.protocol_version)


class Download(models.Model):
    benchmark = models.ForeignKey(Benchmark, models.PROTECT, related_name="downloads")
    name = models.CharField(max_length=100)
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    sha256 = models.CharField(max_length=64)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["benchmark", "name"], name="one_download")]


class Rescore(models.Model):
    class State(models.TextChoices):
        # Under the board's own signature, each result shows as it arrives.
        IN_PLACE = "in_place", "in place"
        STAGED = "staged", "not yet published"
        PUBLISHED = "published", "published"
        ROLLED_BACK = "rolled_back", "rolled back"
        CANCELLED = "cancelled", "cancelled"

    benchmark = models.ForeignKey(Benchmark, models.PROTECT, related_name="rescores")
    previous = models.ForeignKey(Edition, models.PROTECT, related_name="+")
    edition = models.ForeignKey(Edition, models.PROTECT, related_name="+")
    state = models.CharField(max_length=12, choices=State)
    reason = models.CharField(max_length=200, validators=[one_line])
    started_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    published_at = models.DateTimeField(null=True, blank=True)
    rolled_back_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "re-score"

    def __str__(self) -> str:
        return f"Re-score {self.pk} of {self.benchmark}"

    def reason_under(self, edition_id: int) -> str:
        """A score under the previous signature comes from rolling this re-score back."""
        return self.reason if edition_id == self.edition_id else f"Rolled back: {self.reason}"
