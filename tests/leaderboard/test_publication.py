"""Ground truth that the site has made public never counts as secret again."""

import io
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command, load_command_class
from django.db import connection
from django.test import Client

from leaderboard.errors import RefusalError
from leaderboard.models import AuditEntry, Benchmark, LeakCheck, Publication
from leaderboard.services import blobs, leak_checks, moderation
from leaderboard.storage.chunked import storage
from tests.leaderboard.prepared_directories import make_clip, write_prepared_directory
from tests.leaderboard.site import INPUTS, TRUTH, download, make_benchmark, material
from tests.support import make_truth, npy

pytestmark = pytest.mark.django_db
PAST = {"closes_at_0": "2001-01-01", "closes_at_1": "12:00"}
NEVER = {"closes_at_0": "", "closes_at_1": ""}
PUBLISH_FILES = ("--publish", "files", "--licence-allows")
PUBLISH_SEED = ("--publish", "seed", "--licence-allows")


@pytest.fixture
def run_import(tmp_path):
    def import_directory(slug, *options, truth="truth", inputs="inputs", **validation):
        directory = tmp_path / str(len(list(tmp_path.iterdir()))) / slug.title()
        write_prepared_directory(directory, truth, inputs, **validation)
        call_command("import_benchmark", directory, "--slug", slug, *options, stdout=io.StringIO())
        return Benchmark.objects.get(slug=slug)

    return import_directory


def open_tool(admin, benchmark, tool="change"):
    return admin.open_form(f"/admin/leaderboard/benchmark/{benchmark.pk}/{tool}/")


def get_description(slug):
    return Client().get(f"/api/v1/benchmarks/{slug}").json()


def add_validation_files(admin, benchmark, truth, **fields):
    files = {"val_inputs": io.BytesIO(npy(make_clip("val"))), "val_truth": io.BytesIO(npy(truth))}
    return open_tool(admin, benchmark, "training")(**files, **fields)


def test_reopening_needs_the_label_once_the_ground_truth_was_a_download(admin, run_import):
    first = run_import("first")
    second = make_benchmark("second", material(inputs=INPUTS), name="Second")
    open_tool(admin, first)(**PAST)
    add_validation_files(admin, second, make_clip("truth"))
    moderation.publish_data(None, second, "files")
    # Neither replacing the file nor taking the files back makes it secret again.
    assert "are stored" in add_validation_files(admin, second, make_clip("new"), allowed="on")
    moderation.publish_data(None, second, "nothing")
    blobs.delete_expired()

    page = open_tool(admin, first)(**NEVER, description="Typed text")
    assert "has been public, in the truth of val_truth.npz of Second" in page
    assert "Typed text" in page and get_description("first")["closed"]

    open_tool(admin, first)(**NEVER, labelled_open="on")
    open_tool(admin, first)(labelled_open=None)
    description = get_description("first")
    assert description["open_answers"] and not description["closed"]
    assert "may be known to participants" in download("/boards/first/")
    # The label itself publishes nothing.
    listing = Client().get("/api/v1/benchmarks/first/downloads").json()
    assert listing == {"prepare_command": None, "files": []}


def test_a_directory_with_a_public_seed_is_not_secret_under_another_slug(run_import):
    run_import("first", *PUBLISH_SEED)
    for options in ([], ["--takes", "sealed"], ["--no-listed"]):
        with pytest.raises(CommandError, match=r"ha(s|ve) been public, in the test .* of First"):
            run_import("second", *options)
    assert Benchmark.objects.count() == 1
    assert run_import("second", "--open-answers").open_answers
    assert run_import("third", *PUBLISH_SEED).open_answers


def test_corrected_ground_truth_that_has_been_public_is_rejected(run_import):
    run_import("first")
    run_import("second", *PUBLISH_FILES, truth="other", inputs="corrected")
    with pytest.raises(CommandError, match="in the test inputs of Second"):
        run_import("first", truth="corrected")
    assert Benchmark.objects.get(slug="first").datasets.count() == 1


def test_showcase_pictures_count_as_public():
    pictured = make_benchmark(content=material(inputs=INPUTS, files={"a.txt": io.BytesIO(b"a")}))
    moderation.publish_data(None, pictured, "files")
    with pytest.raises(RefusalError, match="in the showcase clips of Bench"):
        make_benchmark("second", material(TRUTH[-1:], roles=None))


def test_a_copy_of_a_nearly_blank_clip_counts_as_public():
    sparse = make_truth(2, density=1e-5)
    files = {"val_truth.npz": io.BytesIO(npy(sparse))}
    make_benchmark(content=material(files=files), files_published=True)
    with pytest.raises(RefusalError, match="has been public"):
        make_benchmark("second", material(sparse, roles=None))
    assert make_benchmark("blank", material(0 * sparse, roles=None)).pk


def test_options_apply_to_an_existing_slug(run_import):
    run_import("first")
    options = ("--takes", "sealed", "--no-listed", "--name", "Renamed", *PUBLISH_FILES)
    benchmark = run_import("first", *options, truth="corrected")
    assert (benchmark.sealed, benchmark.listed, benchmark.name) == (True, False, "Renamed")
    assert benchmark.datasets.count() == 2 and not benchmark.inputs_were_public
    Benchmark.objects.update(listed=True)
    names = ("test_inputs.npz", "val_inputs.npz")
    assert [Client().get(f"/boards/first/data/{n}").status_code for n in names] == [404, 200]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--takes", "sealed"], "have been public"),
        (["--lpips", "vgg"], "uses --lpips alex"),
        (["--licence-allows"], "needs --publish"),
    ],
)
def test_an_option_that_cannot_apply_rejects_the_whole_import(run_import, options, message):
    benchmark = run_import("first", *PUBLISH_FILES)
    with pytest.raises(CommandError, match=message):
        run_import("first", *options, truth="corrected")
    assert benchmark.datasets.count() == 1


def test_a_repeated_option_is_rejected(capsys):
    command = load_command_class("leaderboard", "import_benchmark")
    with pytest.raises(SystemExit, match="2"):
        command.run_from_argv(["manage", "import_benchmark", ".", "--listed", "--no-listed"])
    assert "--listed is given more than once" in capsys.readouterr().err


def test_publishing_is_confirmed_only_for_the_state_that_was_shown(admin, run_import):
    benchmark = run_import("first", "--takes", "sealed")
    publish = open_tool(admin, benchmark, "publish")
    open_tool(admin, benchmark)(takes="both")
    page = publish(what="files", allowed="on")
    assert "out of date" in page and "can never be sealed" in page
    assert Client().get("/boards/first/data/test_inputs.npz").status_code == 404

    publish_again = admin.form_in(page, f"/admin/leaderboard/benchmark/{benchmark.pk}/publish/")
    assert "Confirm this before you publish" in publish_again()
    assert "The files are published" in publish_again(allowed="on")


def test_files_are_not_published_if_publishing_began_during_their_upload(admin, monkeypatch):
    files = {"test_inputs.npz": io.BytesIO(npy(INPUTS))}
    benchmark = make_benchmark(content=material(inputs=INPUTS, files=files))

    def publish_meanwhile(*_):
        moderation.publish_data(None, Benchmark.objects.get(), "files")

    monkeypatch.setattr(leak_checks, "require_no_leak", publish_meanwhile)
    assert "out of date" in add_validation_files(admin, benchmark, make_clip("new"))
    assert benchmark.downloads.count() == 1


@pytest.mark.django_db(transaction=True)
def test_clips_are_compared_once_and_outside_the_write_lock(admin, run_import, monkeypatch):
    first = run_import("first")
    open_tool(admin, first)(**PAST)
    run_import("second", *PUBLISH_FILES, truth="other", inputs="other inputs")
    in_transaction = []

    def find_leaks(*args, original=leak_checks.find_leaks, **options):
        in_transaction.append(connection.in_atomic_block)
        return original(*args, **options)

    monkeypatch.setattr(leak_checks, "find_leaks", find_leaks)
    for fields in (NEVER, PAST, NEVER):
        assert "changed successfully" in open_tool(admin, first)(**fields)
    assert in_transaction == [False]


def upgrade_from_unrecorded_state():
    """Return the output of `setup`, after the migration that records the publications."""
    Publication.objects.all().delete()
    LeakCheck.objects.all().delete()
    migration = import_module("leaderboard.migrations.0023_record_publications")
    migration.record_publications(apps, None)
    call_command("setup", stdout=(output := io.StringIO()))
    return output.getvalue()


def test_the_upgrade_labels_and_unseals_benchmarks_whose_clips_were_public(run_import):
    run_import("leaked", truth="a", inputs="a inputs")
    run_import("sealed", "--takes", "sealed", truth="b", inputs="b inputs")
    run_import("secret", truth="c", inputs="c inputs")
    source = run_import("source", val_truth="a", val_inputs="b inputs")
    for action in ("published files", "published nothing"):
        AuditEntry.objects.create(action=action, benchmark=source)

    output = upgrade_from_unrecorded_state()
    assert "leaked is now labelled as open answers" in output and "sealed is now unsealed" in output
    states = {b.slug: (b.open_answers, b.takes) for b in Benchmark.objects.all()}
    assert states == {
        "leaked": (True, "files"),
        "sealed": (False, "models"),
        "secret": (False, "files"),
        "source": (False, "files"),
    }
    call_command("setup", stdout=(second_output := io.StringIO()))
    assert second_output.getvalue() == ""


def test_the_upgrade_ignores_files_added_after_the_others_were_taken_back(admin, run_import):
    run_import("secret")
    files = {"test_inputs.npz": io.BytesIO(npy(INPUTS))}
    source = make_benchmark("source", material(inputs=INPUTS, files=files))
    for choice in ("files", "nothing"):
        moderation.publish_data(None, source, choice)
    assert "are stored" in add_validation_files(admin, source, make_clip("truth"))
    assert "is now" not in upgrade_from_unrecorded_state()


def test_a_lost_file_blocks_neither_the_upgrade_nor_other_changes(admin, run_import):
    run_import("leaked", truth="a", inputs="a inputs")
    source = run_import("source", val_truth="a")
    Benchmark.objects.filter(slug="source").update(files_published=True)
    storage.delete(source.downloads.get(name="val_inputs.npz").blob.chunks.get().name)

    output = upgrade_from_unrecorded_state()
    assert "postponed until the next start" in output and "leaked is now labelled" in output
    assert "changed successfully" in open_tool(admin, source)(quota=7)
