"""Scoring several methods on one's own machine, and writing what a paper needs of them."""

import json
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from leaderboard.report import drawing, references, results
from leaderboard.report.cells import as_text
from leaderboard.report.methods import Method, Run
from leaderboard.report.output_directory import OutputDirectory
from leaderboard.report.style import Style, Width
from scoring import local
from scoring.arrays import ClipSource
from scoring.arrays.source import pick
from scoring.clips.truth import PackedClips, write_packed
from scoring.engine.steps import batch_of
from scoring.errors import InputError
from scoring.local import Entry, Scored
from scoring.protocol import EITHER, Values
from scoring.results.costs import COSTS
from scoring.results.metrics import METRICS, RANKING, Group
from scoring.results.sums import Interval
from scoring.sandbox.files import is_model_file

_ALWAYS_WRITTEN = ("table.tex", "table.csv", "curves.pdf", "frames.pdf", "etide.bib", "preview.tex")
_NOT_ALWAYS_WRITTEN = ("diagnostics.tex", "costs.pdf")


@dataclass(frozen=True)
class Study:
    files: Mapping[str, Sequence[Path]]
    as_probabilities: Collection[str]
    truth: Path
    inputs: Path | None
    manifest: Path | None
    choices: local.Choices
    clip: int | None
    style: Style

    def write(self, out: Path, bar: local.ProgressBar) -> list[str]:
        """Returns a summary."""
        has_models = any(all(map(is_model_file, paths)) for paths in self.files.values())
        self._require_computed_columns(has_models=has_models)
        optional_files = {"diagnostics.tex": self.choices.diagnostics, "costs.pdf": has_models}
        output = OutputDirectory(out)
        output.require_writable([*_ALWAYS_WRITTEN, *filter(optional_files.get, optional_files)])
        with drawing.in_the_background() as draw:
            return self._write(output, bar, draw)

    def _require_computed_columns(self, *, has_models: bool) -> None:
        stage_keys = {stage.key for stage in self.choices.stages}
        for key in (column.key for column in self.style.columns):
            if key in COSTS and not has_models:
                raise InputError(f"--columns names {key}, which only ONNX models have.")
            if key in METRICS and METRICS[key].stage not in stage_keys:
                option = "--lpips none" if key == "lpips" else "--no-diagnostics"
                raise InputError(f"--columns names {key}, which {option} leaves out.")

    def _write(
        self, output: OutputDirectory, bar: local.ProgressBar, draw: drawing.Draw
    ) -> list[str]:
        with ExitStack() as stack:
            truth = self._truth_as_bits(stack)
            inputs = stack.enter_context(local.open_inputs(self.inputs, truth.clips))
            groups = [self._entries(name, truth.clips, inputs, bar, stack) for name in self.files]
            groups += [[each] for each in local.baseline_entries(inputs)] if inputs else []
            names = [*self.files, *(group[0].name for group in groups[len(self.files) :])]

            manifest = local.manifest_for(self.truth, truth.clips, self.manifest)
            entries = [entry for group in groups for entry in group]
            found = iter(local.score_entries(entries, truth, self.choices, manifest, None, bar))
            scored = [[next(found) for _ in group] for group in groups]
            firsts = [(name, groups[at][0], scored[at][0]) for at, name in enumerate(self.files)]
            drawn = {"frames.pdf": draw("frames", *self._frames(truth, firsts))}

        methods = [
            Method(
                name,
                [Run(s.figures["metrics"], s.sums, s.figures.get("model")) for s in runs],
                group[0].is_baseline,
            )
            for name, group, runs in zip(names, groups, scored, strict=True)
        ]
        table = self._results(methods, scored[0][0].figures)
        drawn["curves.pdf"] = draw("horizon_curves", list(_curves(methods, scored)), RANKING.key)
        if (costs := table.against_cost())[0]:
            drawn["costs.pdf"] = draw("against_cost", *costs)
        texts = {
            "table.tex": results.as_latex([table], self.style),
            "table.csv": results.as_csv([table]),
            "etide.bib": references.as_bibtex([table.source]),
        }
        if results.measured([table], Group.DIAGNOSTICS):
            style = Style(
                width=self.style.width, label=self.style.label and f"{self.style.label}-diagnostics"
            )
            texts["diagnostics.tex"] = results.as_latex([table], style, Group.DIAGNOSTICS)
        texts["preview.tex"] = _preview([*texts, *drawn], self.style.width)
        written = {name: text.encode() for name, text in texts.items()}
        written |= {name: figure.result() for name, figure in drawn.items()}
        output.write_files(written)
        stale = [n for n in _NOT_ALWAYS_WRITTEN if n not in written and output.is_generated(n)]
        return [
            *_summary(table),
            f"Wrote {', '.join(sorted(written))} in {output.path}",
            *(f"{name} there is from an earlier run, and was left as it is." for name in stale),
        ]

    def _results(self, methods: list[Method], figures: local.LocalFigures) -> results.Results:
        about = _about(local.beside(self.truth, "dataset.json"))
        preparation, name = figures.get("preparation", ""), about.get("name", self.truth.name)
        split = {"val_truth": "validation ", "test_truth": "test "}.get(self.truth.stem, "")
        kind = "simulated " * bool(about.get("simulated")) + split
        source = references.Source(
            key=f"etide-{preparation or 'benchmark'}",
            title=f"Motion forecasting benchmark: {name}",
            signature=figures["signature"],
            preparation=preparation,
            command=about.get("command", ""),
            data_name=name,
            credit=about.get("credit", ""),
        )
        return results.Results(
            f"Results on {figures['clips']} {kind}clips of {name}", source, methods
        )

    def _truth_as_bits(self, stack: ExitStack) -> PackedClips:
        """Inflated and checked once, for all the runs."""
        bits = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with local.open_as("truth", self.truth) as source:
            if (self.clip or 0) >= source.clips:
                raise InputError(f"--clip takes a number from 0 to {source.clips - 1}.")
            write_packed(source, bits)
        return PackedClips(bits)

    def _entries(
        self,
        name: str,
        clips: int,
        inputs: ClipSource | None,
        bar: local.ProgressBar,
        stack: ExitStack,
    ) -> list[Entry]:
        choices = self.choices
        if name in self.as_probabilities:
            choices = replace(choices, declared=Values.PROBABILITIES)
        return [
            replace(
                stack.enter_context(local.open_entry(path, clips, inputs, choices, bar)),
                name=str(path),
            )
            for path in self.files[name]
        ]

    def _frames(
        self, truth: PackedClips, firsts: list[tuple[str, Entry, Scored]]
    ) -> tuple[list[tuple[str, np.ndarray]], str]:
        """The clip is chosen by the truth alone, so that it flatters no method."""
        activity = firsts[0][2].statistics["actual"][..., EITHER].sum(1)
        typical = int(np.argsort(activity, kind="stable")[len(activity) // 2])
        clip = [typical if self.clip is None else self.clip]
        rows = [("Truth", (true := truth.pick(clip))[0])]
        for name, entry, _ in firsts:
            shown = batch_of(pick(entry.predictions, clip), entry.values, true)
            rows.append((name, shown.paper.masks[0]))
        return rows, f"Clip {clip[0]}, first run of each method"


def _about(path: Path | None) -> dict[str, Any]:
    """What `etide prepare` wrote about the clips."""
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not as `etide prepare` wrote it: {error}") from error


def _preview(files: list[str], width: Width) -> str:
    """A whole document, which also shows how to use each file."""
    figure = r"\par\noindent\includegraphics[width=8cm]"
    lines = [
        rf"\documentclass[{'onecolumn' if width is Width.PAGE else 'twocolumn'}]{{article}}",
        r"\usepackage{booktabs,graphicx,url}",
        r"\begin{document}",
        *(rf"\input{{{name}}}" for name in files if name.endswith(".tex")),
        *(f"{figure}{{{name}}}" for name in files if name.endswith(".pdf")),
        r"\nocite{*}\bibliographystyle{unsrt}\bibliography{etide}",
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _curves(methods: list[Method], scored: list[list[Scored]]) -> Iterator[drawing.Curve]:
    for slot, (method, runs) in enumerate(zip(methods, scored, strict=True)):
        curves = np.array([(run.figures["horizon"] or {})[RANKING.key] for run in runs], float)
        mean, band = curves.mean(0), None
        if len(runs) > 1:
            band = (mean + np.outer([-1, 1], curves.std(0, ddof=1))).T.tolist()
        # "Always empty" is zero throughout, and would only squeeze the other curves.
        if mean.any() or not method.is_baseline:
            yield drawing.Curve(
                method.name, mean.tolist(), band, None if method.is_baseline else slot
            )


def _summary(table: results.Results) -> Iterator[str]:
    def ends(interval: Interval | None) -> str:
        return "{:+.4f} to {:+.4f}".format(*interval) if interval else "unknown"

    for method, gap in zip(table.methods, table.gaps(), strict=True):
        line = f"{method.name}: aIoU {as_text(method.mean(RANKING.key))}"
        if (deviation := method.deviation(RANKING.key)) is not None:
            line += f" +/- {deviation:.4f} over {len(method.runs)} runs"
        yield line
        if gap:
            yield (
                f"  gap {gap.size:+.4f}; 95% over recordings {ends(gap.over_recordings)}, "
                f"over seeds {ends(gap.over_seeds)}{' *' * gap.clear}"
            )
        if gap and gap.ap_disagrees:
            yield f"  AP disagrees, so this gap may be only calibration: {results.CALIBRATION}"
    yield (
        f"Each gap is to {table.methods[0].name}. * means that both intervals exclude zero. The "
        "one over recordings needs a manifest, and does not cover luck in training. The one over "
        "seeds needs two or more runs of each method."
    )
    yield from [f"Preparation: {table.source.preparation}"] * bool(table.source.preparation)
    yield f"Signature: {table.source.signature}"
