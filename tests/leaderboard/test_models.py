"""Models as entries, sealed benchmarks, and the efficiency view."""

import csv
import io

import numpy as np
import pytest
from django.test import Client

import scoring
from leaderboard.errors import RefusalError
from leaderboard.models import Benchmark, Blob, Evaluation, Job, Submission
from leaderboard.models.revisions import touch
from leaderboard.services import blobs, forecasts, moderation, rescores, runs
from leaderboard.worker import model_jobs
from leaderboard.worker.runner import Runner
from scoring.arrays import read_clips
from scoring.sandbox import parent
from tests import onnx_models as made
from tests.leaderboard.site import (
    INPUTS,
    TRUTH,
    board,
    download,
    make_benchmark,
    material,
    names,
    time_passes,
    work,
)
from tests.support import make_logits, make_truth, npy

# The showcase clip is the last. It is the only one with few cells, so models can tell it apart.
SPARSE_SHOWCASE = np.concatenate([INPUTS[:-1], INPUTS[-1:] & TRUTH[:1]])
FEW_CELLS = 10_000
BLANK = npy(0 * INPUTS[:1])
STATUS = "/admin/leaderboard/worker/"


def make(takes, publish=True, **fields):
    files = {name: io.BytesIO(BLANK) for name in ("test_inputs.npz", "val_inputs.npz")}
    content = material(inputs=SPARSE_SHOWCASE, files=files)
    bench = make_benchmark(content=content, takes=takes, seed="7", **fields)
    Job.objects.all().delete()
    bench.submissions.all().delete()  # the baselines
    if publish:
        moderation.publish_data(None, bench, "files")
    return bench


@pytest.fixture
def both(db):
    return make("both")


@pytest.fixture
def sealed(db):
    return make("sealed", model_seconds=0.2)


def test_every_score_is_of_one_output_which_is_then_deleted(both, owner, monkeypatch):
    monkeypatch.setattr(forecasts, "_CHUNK_BYTES", 1 << 20)
    entry = owner.score("Random", made.RANDOM)
    forecast = Evaluation.objects.get().forecast
    with forecast.open() as file:
        output = next(read_clips(file).batches(len(TRUTH)))
    runs.delete_unneeded()
    work("lpips")
    shown = owner.entry(entry)
    assert shown["metrics"] == pytest.approx(
        scoring.score(output[:3], TRUTH[:3])["metrics"], abs=1e-4
    )
    assert shown["pictures"].keys() == {"rank", "diagnostics"} and owner.remaining() == 99
    assert shown["model"]["size_bytes"] == len(made.RANDOM)

    runs.delete_unneeded()
    blobs.delete_expired()
    assert not Blob.objects.filter(pk=forecast.pk).exists()


def test_a_model_with_its_weights_is_repeated_and_rescored_like_a_file(both, owner, admin):
    content = made.with_weights_in("model.onnx.data") + bytes(4)
    first = owner.score("M", content, weights_bytes=4)
    again = owner.score("M", content, weights_bytes=4)
    assert (first.state, again.duplicate_of, owner.remaining()) == ("scored", first, 99)
    rescores.start(admin.user, both, "Again")
    work("models")
    history = owner.entry(first)["history"]
    assert len(history) == 2 and history[0]["metrics"]["aiou"] == history[1]["metrics"]["aiou"]


def test_models_never_wait_in_the_queue_of_files(both, owner):
    model, file = owner.send("Model", made.model()), owner.send("File")
    work("rank")
    assert [owner.entry(each)["status"] for each in (model, file)] == ["queued", "ranked"]


def test_a_refusal_in_the_trial_is_free_also_when_sealed(sealed, owner):
    assert "holds NaN" in owner.score("M", made.NAN).message
    misdeclared = owner.score("M", made.PROBABILITIES)
    assert "look like probabilities" in misdeclared.message and owner.remaining() == 100
    owner.press(misdeclared.get_absolute_url(), "redeclare")
    work("models")
    assert owner.entry(misdeclared)["status"] == "ranked"


@pytest.mark.parametrize("fails", [made.failing_with_the_count, made.looping])
def test_a_failure_on_hidden_clips_says_nothing_and_costs_a_slot(fails, sealed, owner):
    entry = owner.score("M", fails(FEW_CELLS))
    assert (entry.state, entry.message) == ("refused", model_jobs.FAILED_ON_HIDDEN_CLIPS)
    assert "used a slot" in owner.browser.get(entry.get_absolute_url()).text
    owner.call("delete", f"entries/{entry.key}")
    assert owner.remaining() == 99


def test_being_killed_on_hidden_clips_every_time_is_charged_too(sealed, owner, monkeypatch):
    def killed(*_):
        raise parent.ChildKilledError

    monkeypatch.setattr(model_jobs, "_do_piece", killed)
    entry, statuses = owner.send("M", made.model()), []
    for _ in range(3):
        time_passes()
        work("models")
        statuses.append(owner.entry(entry)["status"])
    assert (statuses, owner.remaining()) == (["scoring", "scoring", "refused"], 99)


def test_with_public_inputs_such_a_failure_is_explained_and_free(both, owner):
    entry = owner.score("M", made.failing_with_the_count(FEW_CELLS))
    assert str(INPUTS[0].sum()) in entry.message and owner.remaining() == 100


def test_progress_is_hidden_and_withdrawing_in_mid_run_is_charged(sealed, owner, monkeypatch):
    entry, seen = owner.send("M", made.model()), []

    def look(self, done, total):
        Job.objects.update(percent=50)
        if Job.objects.get(state__in=["running", "cancelled"]).is_piece and not seen:
            seen.append(owner.entry(entry)["queue"]["percent"])
            owner.call("delete", f"entries/{entry.key}")

    monkeypatch.setattr(Runner, "_advance", look)
    work("models")
    assert (seen, owner.entry(entry)["metrics"], owner.remaining()) == ([None], None, 99)


def test_pictures_are_made_before_any_hidden_clip_is_seen(sealed, owner, monkeypatch):
    sent = []

    def ask(self, do, seconds, data=b"", into=b"", real=parent.Child.ask, **more):
        if do == "predict":
            sent.append(np.bitwise_count(data).sum() > FEW_CELLS)
        return real(self, do, seconds, data, into, **more)

    monkeypatch.setattr(parent.Child, "ask", ask)
    assert owner.entry(owner.score("M", made.model()))["pictures"]
    assert sent == sorted(sent) and sum(sent) == len(TRUTH) - 1


def test_without_a_sandbox_models_wait_and_status_says_why(both, owner, admin, monkeypatch):
    entry = owner.send("M", made.model())
    with monkeypatch.context() as patch:
        missing = "sys.modules['pyseccomp'] = None; "
        patch.setattr(parent, "PROGRAM", missing + parent.PROGRAM)
        runner = Runner("models")
        runner.beat()
        assert "sandbox for models cannot be set up" in admin.browser.get(STATUS).text
        runner.run_next()
    assert "pyseccomp" in owner.entry(entry)["queue"]["cause"] and Job.objects.get().attempts == 0
    time_passes()
    work("models")
    assert owner.entry(entry)["status"] == "ranked"


@pytest.mark.parametrize(
    ("takes", "content", "message"),
    [
        ("files", made.model(), "takes only predictions"),
        ("models", npy(make_logits(TRUTH[:1]))[:9000], "takes only ONNX models"),
        ("both", made.model() + bytes(1_000_000), "the limit is 1 MB"),
    ],
    ids=["model", "file", "size"],
)
def test_what_the_benchmark_does_not_take_is_refused_at_once(takes, content, message, owner):
    make(takes, model_megabytes=1)
    piece = io.BytesIO(content[:1000])
    piece.name = "0"
    early = owner.api.post(
        "/api/v1/benchmarks/bench/check", {"size": len(content), "pieces": piece}
    )
    first_chunk = owner.patch(owner.begin(len(content))["Location"], 0, content[:1000])
    assert message in early.text and message in first_chunk.text


def test_a_file_that_arrived_before_the_benchmark_was_sealed_is_refused(owner):
    bench = make("files", publish=False)
    upload = owner.upload(npy(make_logits(TRUTH)))
    moderation.set_takes(bench, "sealed")
    assert "only ONNX" in owner.call("post", "submissions", upload=upload, name="M").text


def test_a_sealed_benchmark_never_gives_out_its_inputs(sealed, admin):
    def statuses():
        files = ("test_inputs.npz", "val_inputs.npz")
        return [admin.browser.get(f"/boards/bench/data/{name}").status_code for name in files]

    assert statuses() == [404, 200]
    assert "test_inputs" not in download("/api/v1/benchmarks/bench/downloads")
    assert "cannot stop someone from training" in download("/boards/bench/")
    with pytest.raises(RefusalError, match="sealed"):
        moderation.publish_data(None, sealed, "seed")

    page = f"/admin/leaderboard/benchmark/{sealed.pk}/change/"
    assert "until you choose Publish data" in admin.open_form(page)(takes="both")
    assert statuses() == [404, 404]
    for what in ("files", "nothing"):
        moderation.publish_data(None, sealed, what)
    assert "have been public" in admin.open_form(page)(takes="sealed")
    assert Benchmark.objects.get().takes == "both"


def test_models_need_the_inputs(db):
    with pytest.raises(RefusalError, match="needs those first"):
        make_benchmark(takes="models")


@pytest.fixture
def costly(both, owner):
    """Best first. The figures are made up."""
    measured = {"Big": (900, 9, "A"), "Small": (100, 2, "A"), "Poor": (500, 1, "B")}
    for noise, (name, (parameters, latency, hardware)) in enumerate(measured.items(), 1):
        facts = {"parameters": parameters, "size_bytes": 4 * parameters, "latency_ms": latency}
        facts |= {"flops": None, "flops_uncounted": "A reason.", "trial_only": False}
        entry = owner.score(name, noise=noise)
        entry.evaluations.update(model=facts | {"hardware": f"CPU {hardware}"})
    owner.score("Claimed", noise=0.5, parameters_millions=1e-5, latency_ms=0.1)
    owner.score("Unpublished", noise=0.7, parameters_millions=1, visibility="private")
    Submission.objects.filter(name__in=measured).update(is_model=True)
    touch()


def test_self_reported_figures_and_other_hardware_stand_apart(costly):
    assert [name for _, name in names("?sort=parameters")] == ["Small", "Poor", "Big", "Claimed"]
    assert [name for _, name in names("?sort=latency_ms")] == ["Small", "Big", "Poor", "Claimed"]
    entries = {entry["name"]: entry for entry in board("?metrics=efficiency")["entries"]}
    assert {name: entry["pareto"] for name, entry in entries.items()} == {
        "Claimed": [],
        "Big": ["size_bytes", "latency_ms"],
        "Small": ["size_bytes", "latency_ms"],
        "Poor": ["latency_ms"],
    }
    assert entries["Claimed"]["best_in"] == ["aiou"] and entries["Claimed"]["model"] is None

    plots = Client().get("/boards/bench/costs.json").json()["plots"]
    assert [[(p["name"], p["measured"]) for p in plot["points"]] for plot in plots] == [
        [("Small", True), ("Poor", True), ("Big", True)],
        [("Small", True), ("Big", True)],
        [("Poor", True)],
        [("Small", True), ("Poor", True), ("Big", True), ("Claimed", False)],
    ]
    assert "Small" in download("/boards/bench/costs.svg")
    assert "Self-reported" in download("/boards/bench/costs.svg?cost=Stored weights")
    page = download("/boards/bench/?metrics=efficiency")
    assert page.count("<small>self-reported</small>") == 2 and ">CPU B</small>" in page


def test_exports_have_the_costs(costly):
    claimed, big, *_ = csv.DictReader(io.StringIO(download("/boards/bench/export.csv")))
    assert (big["parameters"], big["latency_ms"], big["hardware"]) == ("900", "9", "CPU A")
    assert (claimed["latency_ms"], claimed["self_reported_latency_ms"]) == ("", "0.1")
    table = download("/boards/bench/export.tex?metrics=efficiency")
    assert r"\textit{(0.1 ms)}" in table and r"9 ms\,(b)" in table and "(b)~CPU A" in table


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [4, 3, 2, 1, 0, 5]])
def test_inputs_are_never_sealed_here_and_published_there(order, sealed):
    def twin(slug, **fields):
        # Files that show nothing, as if the frames were too blank to be found in them.
        files = {"test_inputs.npz": io.BytesIO(BLANK)}
        content = material(inputs=SPARSE_SHOWCASE[order], files=files)
        return make_benchmark(slug, content, seed="7", name=slug, **fields)

    opened = twin("opened")
    for what in ("files", "seed"):
        Benchmark.objects.filter(pk=opened.pk).update(revealed_at="2000-01-01T00:00Z")
        with pytest.raises(RefusalError, match="test clips of Bench, which is sealed"):
            moderation.publish_data(None, opened, what)
    moderation.set_takes(sealed, "models")
    moderation.publish_data(None, opened, "files")
    moderation.publish_data(None, opened, "nothing")
    for seal in (lambda: moderation.set_takes(sealed, "sealed"), lambda: twin("c", takes="sealed")):
        with pytest.raises(RefusalError, match="been public, in the test inputs of opened"):
            seal()

    # Showcase clips are no secret, so sharing those does no harm.
    other = np.concatenate([make_truth(5, seed=77), SPARSE_SHOWCASE[-1:]])
    assert make_benchmark("own", material(inputs=other), takes="sealed").sealed
