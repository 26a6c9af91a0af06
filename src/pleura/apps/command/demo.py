"""The demonstration: train on synthetic clips, and then answer for new synthetic patients."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say
from pleura.outputs import check_free, scratch_folder, write_files

if TYPE_CHECKING:
    from pleura.models.prediction import Prediction

CONDITIONS = ("normal", "ttn", "rds")
# Patients are counted for each condition.
PATIENTS, NEW_PATIENTS, CLIPS_A_PATIENT = 24, 6, 2
FRAMES, SIZE = 12, (192, 224)
TRAINING, NEW, NO_SCAN = "synthetic-scans", "new-patients", "not-a-scan.png"


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder.")] = Path("pleura-demo"),
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Train on synthetic clips of newborns' lungs, and answer for new ones, offline."""
    from PIL import Image, ImageDraw

    from pleura.runner import Runner
    from pleura.scans import simulator

    model_file, report = output / "synthetic.pleura", output / "report.html"
    check_free([model_file, report, output / TRAINING / "manifest.csv"], force=force)
    with scratch_folder() as scratch:
        manifests = []
        for offset, (name, patients) in enumerate([(TRAINING, PATIENTS), (NEW, NEW_PATIENTS)]):
            shape = simulator.CohortShape.even(
                CONDITIONS, patients, CLIPS_A_PATIENT, frames=FRAMES, size=SIZE
            )
            plans = simulator.plan_cohort(shape, seed=2 * seed + 1 - offset)
            write = partial(simulator.write_clip, folder=scratch / name)
            list(Runner(jobs=jobs).map(write, plans, "Simulating clips"))
            manifests.append(simulator.write_manifest(plans, scratch / name))
        page = Image.new("L", SIZE, "white")
        ImageDraw.Draw(page).text((8, 8), "A synthetic page of notes\n" * 12, "black")
        page.save(scratch / NO_SCAN)

        model = pleura.train(manifests[0], seed=seed, jobs=jobs, cache=not no_cache)
        new = pleura.load_cohort(manifests[1])
        answers = list(model.predict_each(new, jobs=jobs, cache=False))
        refusal, result = model.predict(scratch / NO_SCAN), pleura.Result.of(model)
        files = {
            output / file.relative_to(scratch): file.read_bytes()
            for file in scratch.rglob("*")
            if file.is_file()
        }
    write_files(files | {model_file: model.to_bytes(), report: result.html.encode()}, force=force)
    say(f"{result}\n\nFor {len(answers)} clips of new synthetic patients, in {output / NEW}:")
    say("\n".join(_by_status(answers, [entry.label for entry in new])))
    say(f"For a picture that is no scan:\n  {NO_SCAN}: {refusal.in_words()}\n")
    say(f"The report is {report}.\nWith the serve extra, this opens the page to try those files:")
    say(f"  {shlex.join(['pleura', 'serve', model_file.as_posix()])}")


def _by_status(answers: Sequence["Prediction"], truth: Sequence[str]) -> Iterator[str]:
    """For each status: how many answers have it, how many of them are wrong, and an example."""
    for status in dict.fromkeys(sorted(answer.status for answer in answers)):
        own = [pair for pair in zip(answers, truth, strict=True) if pair[0].status == status]
        wrong = sum(answer.prediction not in (label, None) for answer, label in own)
        yield f"  {len(own)} were {status}, and {wrong} of those named the wrong class. The first:"
        yield f"    {own[0][0].path}, which is {own[0][1]}: {own[0][0].in_words()}"
