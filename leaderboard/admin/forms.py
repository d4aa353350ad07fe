import tempfile
from dataclasses import replace
from functools import partial
from typing import Any

from django import forms

from leaderboard.confirmations import ConfirmationForm
from leaderboard.errors import USER_FACING, RefusalError, in_words
from leaderboard.models import Benchmark, Download, Rescore
from leaderboard.models.benchmarks import BACKBONES
from leaderboard.queries import finals, rescores
from leaderboard.services import benchmarks, moderation, training_files
from leaderboard.services.publication_state import run_publication_change
from scoring.arrays import read_clips
from scoring.arrays.writing import write_npz
from scoring.clips.manifest import Manifest
from scoring.errors import InputError

_LONGEST_MANIFEST = 32 << 20


class TruthForm(forms.Form):
    truth = forms.FileField(help_text="0/1 frames of (clips, 10, 2, 128, 128), such as an .npz.")
    inputs = forms.FileField(
        required=False,
        help_text="The frames that models are given. With them come baselines and a download.",
    )
    manifest = forms.FileField(
        required=False,
        help_text="JSON with each clip's role (public, private or showcase) and its group, such as "
        'its recording: {"clips": [{"role": "public", "group": "street-1"}, ...]}. '
        "With it come intervals.",
    )

    def store(self, correcting: Benchmark | None = None) -> benchmarks.Stored:
        inputs, manifest = self.cleaned_data["inputs"], self.cleaned_data["manifest"]
        truth = read_clips(self.cleaned_data["truth"].file, key="truth")
        given = inputs and read_clips(inputs.file, truth.clips, "inputs")
        clips = manifest and Manifest.from_json(manifest.read(_LONGEST_MANIFEST))
        if correcting and not clips and (clips := correcting.live.dataset.manifest()):
            # Other truth is no longer the standard's.
            clips = replace(clips, origin=replace(clips.origin, preparation=""))
        with tempfile.TemporaryFile() as offered:
            files = {}
            if given and not (correcting and correcting.inputs):
                # Written anew: the uploaded file may hold the truth beside the inputs.
                write_npz(offered, inputs=given)
                files["test_inputs.npz"] = offered
            return benchmarks.store(benchmarks.Material(truth, given, clips, files), correcting)


class _SeveralFiles(forms.FileField):
    class widget(forms.FileInput):
        allow_multiple_selected = True

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [forms.FileField.clean(self, each) for each in data or []]


class TrainingFilesForm(ConfirmationForm):
    train = _SeveralFiles(
        label="Training clips",
        required=False,
        help_text="One or more .npz files, each with arrays called inputs and truth.",
    )
    val_inputs = forms.FileField(label="Validation inputs", required=False)
    val_truth = forms.FileField(label="Validation truth", required=False)
    val_manifest = forms.FileField(
        label="Validation manifest",
        required=False,
        help_text="For intervals. Its tags are published, and its groups get numbers for names.",
    )
    allowed = forms.BooleanField(
        label="The licence allows publishing these",
        help_text="This benchmark's files are published, so these will be too, at once.",
    )

    def __init__(self, data: Any, files: Any, benchmark: Benchmark) -> None:
        stored = Benchmark.objects.filter(pk=benchmark.pk)
        super().__init__(
            data, files, get_state=stored.values_list("files_published", "licence").get
        )
        self._benchmark = benchmark
        if not benchmark.files_published:
            del self.fields["allowed"]

    def store(self) -> list[Download]:
        data = self.cleaned_data
        halves, manifest = (data["val_inputs"], data["val_truth"]), data["val_manifest"]
        if not all(halves) and (any(halves) or manifest or not data["train"]):
            raise RefusalError("Give training clips, or both validation files, or all of them.")
        return training_files.store(
            self._benchmark,
            [_pair(file, file) for file in data["train"]],
            _pair(*halves) if all(halves) else None,
            manifest and Manifest.from_json(manifest.read(_LONGEST_MANIFEST)),
        )


def _pair(inputs: Any, truth: Any) -> training_files.Pair:
    name = " and ".join(dict.fromkeys([inputs.name, truth.name]))
    try:
        given = read_clips(inputs.file, key="inputs")
        true = read_clips(truth.file, given.clips, "truth")
        if inputs is truth and given.name == true.name:
            raise InputError("It needs two arrays, called inputs and truth.")
    except InputError as error:
        raise error.about(name) from None
    return training_files.Pair(name, given, true)


class NewBenchmarkForm(TruthForm, forms.ModelForm):
    backbone = forms.ChoiceField(label="LPIPS backbone", choices=BACKBONES)

    class Meta:
        model = Benchmark
        fields = [
            "name", "slug", "description", "credit", "licence", "rules", "simulated",
            "takes", "closes_at", "quota", "quota_hours", "keep_days", "listed", "labelled_open",
        ]  # fmt: skip
        widgets = {
            **dict.fromkeys(fields[2:6], forms.Textarea({"rows": 3, "cols": 70})),
            "closes_at": forms.DateTimeInput({"type": "datetime-local"}),
        }

    def __init__(self, data: Any, files: Any) -> None:
        super().__init__(data, files, initial={"listed": False})
        self.fields["takes"].required = False


class BenchmarkForm(forms.ModelForm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance.open_answers and "labelled_open" in self.fields:
            self.initial["labelled_open"] = self.fields["labelled_open"].disabled = True

    def clean(self) -> dict[str, Any] | None:
        if not self.errors:
            changes = {name: self.cleaned_data[name] for name in self.changed_data}
            try:
                update = partial(moderation.update_benchmark, self.instance, changes)
                run_publication_change(update, dry_run=True)
            except USER_FACING as error:
                self.add_error(None, in_words(error))
        return super().clean()


class RevealForm(ConfirmationForm):
    understood = forms.BooleanField(
        label="Show everyone the final board and the private scores. This cannot be undone, and "
        "the closing time can no longer be changed."
    )

    def __init__(self, data: Any, benchmark: Benchmark) -> None:
        def get_state() -> object:
            stored = Benchmark.objects.get(pk=benchmark.pk)
            matters = finals.open_matters(stored)
            late_count = matters.pop("late")
            listed_rows = [finals.expected(stored, stored.live), *matters.values()]
            row_ids = [sorted(row.pk for row in rows) for rows in listed_rows]
            return stored.closes_at, stored.live.pk, rescores.staged(stored), late_count, row_ids

        super().__init__(data, get_state=get_state)


class ReasonForm(forms.Form):
    reason = forms.CharField(
        max_length=200,
        widget=forms.TextInput({"size": 70}),
        help_text="Shown in each entry's score history.",
    )


class RescoreForm(ReasonForm):
    dataset: Any = forms.ModelChoiceField(None, label="Truth", empty_label=None)
    backbone = forms.ChoiceField(label="LPIPS backbone", choices=BACKBONES)
    stale_only = forms.BooleanField(
        label="Only stale entries",
        required=False,
        help_text="Those that have no complete result under this signature.",
    )

    def __init__(self, data: Any, benchmark: Benchmark) -> None:
        live, versions = benchmark.live.dataset, benchmark.datasets.all()
        rolled_back = benchmark.rescores.filter(state=Rescore.State.ROLLED_BACK)
        marks = dict.fromkeys(
            rolled_back.values_list("edition__dataset", flat=True), ", rolled back"
        )
        marks[live.pk] = ", on the board now"
        # A correction that has never been on the board is most likely what the admin came for.
        waiting = versions.filter(version__gt=live.version).exclude(editions__published=True).last()
        super().__init__(
            data, initial={"dataset": waiting or live, "backbone": benchmark.live.backbone}
        )
        field: Any = self.fields["dataset"]
        field.queryset = versions
        field.label_from_instance = lambda each: f"{each}{marks.get(each.pk, '')}"


class PublishForm(ConfirmationForm):
    what = forms.ChoiceField(
        label="Publish",
        widget=forms.RadioSelect,
        choices=[
            ("files", "The files: inputs, validation and training data"),
            (
                "seed",
                "The seed, for data that may not be shared. Participants prepare their own copy, "
                "which gives them the answers too, and the board says so. This cannot be undone.",
            ),
            ("nothing", "No files"),
        ],
    )
    allowed = forms.BooleanField(
        label="The licence allows this",
        required=False,
        help_text="With the files or the seed, pictures of a few validation clips are shown too.",
    )

    def __init__(self, data: Any, benchmark: Benchmark) -> None:
        def get_state() -> object:
            stored = Benchmark.objects.get(pk=benchmark.pk)
            files = list(stored.offered_files().values_list("name", "sha256"))
            published = stored.files_published, stored.has_public_seed
            return stored.sealed, stored.licence, published, files

        if benchmark.files_published:
            current_choice = "files"
        else:
            current_choice = "seed" if benchmark.seed_published else "nothing"
        super().__init__(data, initial={"what": current_choice}, get_state=get_state)

    def clean_allowed(self) -> bool:
        if self.cleaned_data.get("what") != "nothing" and not self.cleaned_data["allowed"]:
            raise forms.ValidationError("Confirm this before you publish.")
        return self.cleaned_data["allowed"]
