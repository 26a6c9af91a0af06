"""`pleura train-segmenter`."""

from pathlib import Path
from typing import Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.outputs import check_free, check_suffix, write_files


def train_segmenter(
    data: Annotated[Path, typer.Argument(help="A manifest with path, mask and subject columns.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="NAME.onnx.")],
    network: Annotated[str, typer.Option(metavar="NAME", help="unet or mask-rcnn.")] = "unet",
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Passes over the films.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Use only these rows.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Report Dice for each value of this.")
    ] = None,
    credit: Annotated[
        str, typer.Option(metavar="TEXT", help="Whose data it is, for the card.")
    ] = "",
    subject: shared.Subject = None,
    subject_pattern: shared.SubjectPattern = None,
    each_file_a_patient: shared.EachFile = False,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Train a lung segmenter on your own masks. Needs the deep extra."""
    from pleura.cohorts.loading import load_masked_films
    from pleura.cohorts.subjects import SubjectRule
    from pleura.imaging.lung_masks import LUNGS
    from pleura.recipes.registry import parse_assignments

    check_suffix(output, ".onnx")
    check_free([output], force=force)
    rule = SubjectRule(subject, subject_pattern, each_file_a_patient)
    cohort = load_masked_films(
        data, by=by, where=parse_assignments(where or [], "--where"), rule=rule
    )
    segmenter = pleura.train_segmenter(
        cohort, network, epochs=epochs, credit=credit, seed=seed, jobs=jobs, cache=not no_cache
    )
    write_files({output: segmenter.content}, force=force)
    for name, part in segmenter.card["dice"].items():
        figures = [
            "{} lung {value:.3f} ({low:.3f} to {high:.3f})".format(side, **part[side])
            for side in LUNGS
            if side in part
        ]
        say(
            f"Dice on {part['patients']} unseen patients, {name}: "
            f"{', '.join(figures) or 'too few patients'}. "
            f"Refused: {part['refused']} of {part['films']} films."
        )
    warn(f"Wrote {output}")
