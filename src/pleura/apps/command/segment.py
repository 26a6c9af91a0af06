"""`pleura segment`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import pleura
from pleura.apps.command import options as shared
from pleura.apps.command.terminal import say, warn
from pleura.errors import ScanError
from pleura.outputs import check_free, write_files


def segment(
    inputs: shared.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the masks.")],
    segmenter: Annotated[
        str, typer.Option(metavar="FILE", help="One from `pleura train-segmenter`.")
    ] = "built-in",
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    no_cache: shared.NoCache = False,
    force: shared.Force = False,
) -> None:
    """Write a mask for each chest film: 1 is the patient's right lung, 2 the left."""
    from pleura.cohorts.cohort import Entry
    from pleura.cohorts.loading import load_inputs
    from pleura.evaluation.scan_work import attempt
    from pleura.imaging.mask_files import encode_mask
    from pleura.imaging.segmenter import load_segmenter
    from pleura.models.prediction import unanswered
    from pleura.models.segmenting import mask_paths
    from pleura.runner import Runner

    network = load_segmenter(segmenter)
    entries = list({entry.path: entry for entry in load_inputs(inputs)}.values())
    paths = mask_paths(entries, output)
    check_free(paths, force=force)

    def encoded_mask(entry: Entry) -> bytes:
        return encode_mask(pleura.segment(pleura.read(entry.location), network))

    failures = []
    masks = Runner(jobs=jobs).map(partial(attempt, encoded_mask), entries, "Finding lungs")
    for entry, path, mask in zip(entries, paths, masks, strict=True):
        if isinstance(mask, ScanError):
            failures.append(f"{entry.name}: {unanswered(entry, mask).status}: {mask.reason}")
        else:
            write_files({path: mask}, force=force)
    for failure in failures:
        warn(failure)
    say(f"Wrote {len(entries) - len(failures)} of {len(entries)} masks to {output}")
    raise typer.Exit(1 if failures else 0)
