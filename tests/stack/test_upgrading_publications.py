"""Release 0.3.0 could leave public ground truth under a leaderboard without the label."""

from benchmarks.stack import Stack
from tests.leaderboard.prepared_directories import write_prepared_directory
from tests.stack.releases import fill_on_the_release, unpack

LEAKING_SITE = """
import json
from pathlib import Path
from django.core.management import call_command
from django.utils import timezone
from leaderboard.services import finals, moderation, prepared

call_command("migrate", verbosity=0)
def run_import(slug, directory=None):
    return prepared.import_folder(Path(directory or slug), slug, "alex")[0]

reopened, source, seeded = map(run_import, ["reopened", "source", "seeded"])
run_import("secret")
finals.move_closing(reopened, timezone.now())
moderation.publish_data(None, source, "files")
moderation.publish_data(None, source, "nothing")
finals.move_closing(reopened, None)
moderation.publish_data(None, seeded, "seed")
print(json.dumps(run_import("copy", "seeded").open_answers))
"""


def test_the_upgrade_labels_the_benchmarks_whose_ground_truth_was_public():
    with Stack() as stack:
        unpack("2597249", stack)
        for name in ("reopened", "seeded", "secret"):
            write_prepared_directory(stack.folder / name, name, f"{name} inputs")
        write_prepared_directory(stack.folder / "source", "a", "b", val_truth="reopened")
        assert fill_on_the_release(stack, LEAKING_SITE) is False

        lines = stack.etide("manage", "setup").stdout.splitlines()
    labelled = [line.split()[2] for line in lines if "is now labelled as open answers" in line]
    assert labelled == ["reopened", "copy"]
