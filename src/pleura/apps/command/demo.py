"""`pleura demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say
from pleura.outputs import check_free, scratch_folder, write_files

AGES = ("gestational_age", "corrected_age", "day_of_life")


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder.")] = Path("pleura-demo"),
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Train and report on synthetic clips of newborns' lungs, offline."""
    from pleura.runner import Runner
    from pleura.scans import simulator

    model_file, report = output / "synthetic.pleura", output / "report.html"
    manifest = output / "synthetic-scans" / "manifest.csv"
    check_free([model_file, report, manifest], force=force)
    plans = simulator.plan_cohort(simulator.BALANCED, seed=seed)
    with scratch_folder() as scans:
        list(
            Runner(jobs=jobs).map(
                partial(simulator.write_clip, folder=scans), plans, "Simulating clips"
            )
        )
        cohort = pleura.load_cohort(simulator.write_manifest(plans, scans), clinical=AGES)
        model = pleura.train(cohort, "dtcwt-lda", seed=seed, jobs=jobs, cache=not no_cache)
        result = pleura.Result.of(model)
        files = {
            manifest.parent / file.relative_to(scans): file.read_bytes()
            for file in scans.rglob("*")
            if file.is_file()
        }
        write_files(
            files | {model_file: model.to_bytes(), report: result.html.encode()}, force=force
        )
    say(f"{result}\n\nOpen {report} in a browser. To use the model:")
    say(f"  pleura predict {model_file} {manifest}")
