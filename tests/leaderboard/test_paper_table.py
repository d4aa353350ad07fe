import csv
import io

import numpy as np

from tests import onnx_models
from tests.leaderboard.site import INPUTS, TRUTH, board, download, make_benchmark, material, work
from tests.support import compile_latex, make_logits


def table(person, entries, wanted):
    query = {"e": [entry.key for entry in entries], "format": wanted}
    return person.browser.get("/team/table/", query).content.decode("utf-8-sig")


def test_own_entries_of_one_name_are_seeds_across_benchmarks(bench, owner, outsider, tmp_path):
    make_benchmark("other", material(), name="Other")
    seeds = [
        owner.score("U-Net", make_logits(TRUTH, seed), visibility="private") for seed in range(3)
    ]
    theirs = [
        outsider.score("U-Net", noise=3),
        outsider.score("U-Net", noise=4, visibility="anonymous"),
    ]
    chosen = [*theirs, *seeds, owner.score("U-Net", slug="other")]

    rows = list(csv.DictReader(io.StringIO(table(owner, chosen, "csv"))))
    assert [(row["method"], row["runs"], row["clips"][:5]) for row in rows] == [
        ("U-Net", "3", "Bench"),
        ("U-Net (Rivals)", "1", "Bench"),
        ("U-Net", "1", "Bench"),
        ("U-Net", "1", "Other"),
    ]
    aious = [owner.entry(each)["metrics"]["aiou"] for each in seeds]
    assert (rows[0]["aiou"], rows[0]["aiou_sd"]) == (
        f"{np.mean(aious):.4f}",
        f"{np.std(aious, ddof=1):.4f}",
    )
    assert rows[1]["aiou_gap_high_over_recordings"] and not rows[1]["aiou_gap_high_over_seeds"]
    compile_latex(table(owner, chosen, "tex"), tmp_path)

    refused = table(outsider, chosen, "csv")
    assert "no longer ranked" in refused and seeds[0].key not in refused


def test_the_author_gets_costs_references_and_a_table_of_their_choice(owner, tmp_path):
    make_benchmark(
        content=material(inputs=INPUTS), takes="both", prepare_command="etide prepare etram X"
    )
    model, file = owner.score("Net", onnx_models.convolving()), owner.score("File")

    def get(wanted, entries=(model, file), **more):
        query = {"e": [entry.key for entry in entries], "format": wanted, **more}
        return owner.browser.get("/team/table/", query)

    assert all(
        word in get("tex").text for word in ("weights", "FLOPs", "Latency", "one CPU thread")
    )
    chosen = get("tex", caption="Ours & theirs", label="tab:x", width="column", column="flops").text
    assert r"\caption{Ours {\&} theirs" in chosen and "{tab:x}" in chosen and "aIoU" not in chosen
    compile_latex(get("tex", width="column").text + chosen, tmp_path, "twocolumn")
    assert get("costs").content.startswith(b"%PDF")
    assert get("bib").text == download("/boards/bench/export.bib")
    assert all(word in get("bib").text for word in ("2603.27757", "eTraM", "{url}", "etide-bench"))

    assert "at least one model" in get("costs", [file]).text
    refused = get("tex", label="a b", caption="Typed with care").text
    assert "A label may have" in refused and "Typed with care" in refused


def test_a_clear_lead_that_ap_does_not_share_is_named(bench, owner, outsider):
    logits = make_logits(TRUTH)
    pair = owner.score("As trained", logits), outsider.score("Scaled", logits / 8 - 1)
    worse = outsider.score("Worse", noise=4)
    work("lpips")
    compare = "/boards/bench/compare/?e={0.key}&e={1.key}".format
    assert board()["lead"]["clear"] and board()["lead"]["ap_disagrees"]
    for address in ("/", "/boards/bench/", pair[1].get_absolute_url(), compare(*pair)):
        assert "/protocol/#calibration" in download(address)
    for address in (worse.get_absolute_url(), compare(pair[0], worse)):
        assert "/protocol/#calibration" not in download(address)
    assert 'id="calibration"' in download("/protocol/")
