"""Record what earlier releases have made public. `setup` then compares it with the secret clips."""

from typing import Any

from django.db import migrations


def list_public_file_names(benchmark: Any, audit_log: Any) -> set[str]:
    """Files that were taken back show only in the audit log."""
    names = set(benchmark.downloads.values_list("name", flat=True))
    has_public_seed = benchmark.seed_published or benchmark.prepared_openly
    if benchmark.files_published or (has_public_seed and benchmark.prepare_command):
        return names
    public_names: set[str] = set()
    is_published = False
    for entry in audit_log.filter(benchmark=benchmark).order_by("pk"):
        if entry.action == "published files":
            is_published, public_names = True, set(names)
        elif entry.action == "published nothing":
            is_published = False
        elif entry.action == "added files" and not is_published:
            public_names -= set(entry.detail.split(", "))
    return public_names


def record_publications(apps: Any, _: Any) -> None:
    audit_log = apps.get_model("leaderboard", "AuditEntry").objects
    for benchmark in apps.get_model("leaderboard", "Benchmark").objects.all():
        add_publication = benchmark.publications.create
        datasets = list(benchmark.datasets.order_by("version"))
        for download in benchmark.downloads.filter(
            name__in=list_public_file_names(benchmark, audit_log),
            name__regex=r"^(train_|val_inputs|val_truth)",
        ):
            add_publication(content="download", blob=download.blob, file_name=download.name)
        if benchmark.inputs_were_public and benchmark.inputs:
            add_publication(content="test_inputs", blob=benchmark.inputs)
        was_published = (
            benchmark.files_published
            or audit_log.filter(benchmark=benchmark, action="published files").exists()
        )
        if benchmark.seed_published or benchmark.prepared_openly:
            for dataset in datasets:
                add_publication(content="test_truth", blob=dataset.truth)
        elif was_published and datasets[0].showcase_clips:
            for blob in filter(None, [benchmark.inputs, *(dataset.truth for dataset in datasets)]):
                add_publication(content="showcase", blob=blob, layout=datasets[0].layout)


class Migration(migrations.Migration):
    dependencies = [("leaderboard", "0022_publications")]
    operations = [migrations.RunPython(record_publications, migrations.RunPython.noop)]
